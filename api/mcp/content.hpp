#pragma once

#include "services/tools/tool_call.hpp"

namespace sandfleet {

[[nodiscard]] nlohmann::json mcp_tool(const Tool& tool);

// A refusal is a result too, as that is what a model gets to read.
[[nodiscard]] nlohmann::json mcp_result(OrRefusal<ToolResult> result);

}  // namespace sandfleet
