#pragma once

#include "net/async_http.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// Carries out a direct tool: one HTTP request from the daemon to the operator's URL, with no sandbox and no redirects.
// Throws Refused.
[[nodiscard]] Task<ToolResult> call_directly(AsyncHttp& http, const Tool& tool, const ToolCall& call);

}  // namespace sandfleet
