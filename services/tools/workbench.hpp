#pragma once

#include "services/sandboxes/sandbox_service.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

// A session's workbench is a long-lived sandbox, made at its first use. Throws Refused.
[[nodiscard]] Task<ToolResult> call_at_workbench(SandboxService& leases, const Tool& tool, const ToolCall& call,
                                                 Duration longest_idle);

[[nodiscard]] bool has_workbench(const SandboxService& leases, const Caller& caller, const std::string& session);
void discard_workbench(SandboxService& leases, const Caller& caller, const std::string& session);

}  // namespace sandfleet
