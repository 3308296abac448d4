#pragma once

#include "net/async_http.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// One request to the operator's URL, which follows no redirect. Throws Refused.
[[nodiscard]] Task<ToolResult> call_directly(AsyncHttp& http, const Tool& tool, const ToolCall& call);

}  // namespace sandfleet
