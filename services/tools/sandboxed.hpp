#pragma once

#include "services/runs/run_service.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// Carries out a tool as one run, in a sandbox of the tool's template. Throws Refused.
[[nodiscard]] Task<ToolResult> call_in_sandbox(RunService& runs, const Tool& tool, const ToolCall& call,
                                               bool is_template_waived);

}  // namespace sandfleet
