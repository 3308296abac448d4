#pragma once

#include "services/tools/tool_call.hpp"

namespace sandfleet {

[[nodiscard]] nlohmann::json mcp_tool(const Tool& tool);

// A refusal becomes a result too, because a model sees results and does not see protocol errors.
[[nodiscard]] nlohmann::json mcp_result(OrRefusal<ToolResult> result);

}  // namespace sandfleet
