#pragma once

#include "cli/commands/template/options.hpp"
#include "images/job.hpp"

namespace sandfleet {

// From --login, --authfile and --insecure-registry. With --login, this reads the password from standard input.
[[nodiscard]] RegistryAccess read_registry_access(const TemplateOptions& options);

}  // namespace sandfleet
