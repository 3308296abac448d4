#pragma once

#include "api/common/call.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<Route> tools_routes();

// Makes the call, and counts it in the metrics.
[[nodiscard]] Task<OrRefusal<ToolResult>> call_counted(ApiParts& api, ToolCall call);

}  // namespace sandfleet
