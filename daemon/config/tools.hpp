#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[tools]` and `[mcp]`, after the templates and the backends.
[[nodiscard]] ToolSettings read_tools(ConfigTable tools, ConfigTable mcp, const Config& config);

}  // namespace sandfleet
