#pragma once

#include "leases/lease_service.hpp"
#include "tools/tool_call.hpp"

namespace sandfleet {

// A session's workbench is a long-lived sandbox, made at its first use. Throws Refused.
[[nodiscard]] Task<ToolResult> call_at_workbench(LeaseService& leases, const Tool& tool, const ToolCall& call,
                                                 Duration longest_idle);

[[nodiscard]] bool has_workbench(const LeaseService& leases, const Caller& caller, const std::string& session);
void discard_workbench(LeaseService& leases, const Caller& caller, const std::string& session);

}  // namespace sandfleet
