#pragma once

#include "api/common/call.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// Makes a tool call, and counts its outcome in the metrics.
[[nodiscard]] Task<OrRefusal<ToolResult>> call_and_count(ApiState& api, ToolCall call);

}  // namespace sandfleet
