#pragma once

#include <optional>
#include <string>

#include "backends/local/launch.hpp"
#include "core/template.hpp"

namespace sandfleet {

// Why the template's command cannot be run in a sandbox of this host, if it cannot.
[[nodiscard]] std::optional<std::string> find_missing_program(const Template& spec);

// Completes `launch`, which holds descriptors 0 to 3, into the bubblewrap command for a template's base.
void add_base_command(LaunchSpec& launch, const Template& spec, const std::string& homes);

}  // namespace sandfleet
