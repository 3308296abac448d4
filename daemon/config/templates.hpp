#pragma once

#include <vector>

#include "core/template.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// The built-in templates with the file's `[templates]` laid over them.
[[nodiscard]] std::vector<Template> read_templates(ConfigTable table, double hit_target,
                                                   const std::map<std::string, Isolation>& isolation);

}  // namespace sandfleet
