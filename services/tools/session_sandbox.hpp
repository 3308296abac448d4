// The `sandbox_*` tools, which work in one long-lived sandbox for each session of a tenant, or in one of its forks. The
// ledger records their cost under the tool name "workbench".
#pragma once

#include "services/sandboxes/sandbox_service.hpp"
#include "services/sandboxes/snapshot_store.hpp"
#include "services/tools/one_call_sessions.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

struct SessionServices {
  SandboxService& sandboxes;
  SnapshotStore& snapshots;
  OneCallSessions& one_call_sessions;
};

// Carries out a tool in the session's sandbox, which is created at its first use and ends after `longest_idle` without
// a call. Throws Refused.
[[nodiscard]] Task<ToolResult> call_in_session_sandbox(SessionServices services, const Tool& tool, const ToolCall& call,
                                                       Duration longest_idle);

// One that is set aside counts too.
[[nodiscard]] bool has_session_sandbox(SessionServices services, const Caller& caller, const std::string& session);
[[nodiscard]] Task<> discard_session_sandbox(SessionServices services, Caller caller, std::string session);

}  // namespace sandfleet
