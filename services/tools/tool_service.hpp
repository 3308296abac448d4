#pragma once

#include "async/condition.hpp"
#include "net/async_http.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

class OneCallSessions;
class SandboxService;
class SnapshotStore;
class LedgerQueue;
class RunService;
class Scheduler;
struct SessionServices;

// The entry point of every tool call. It checks the caller's rights and the arguments, carries the call out by the
// tool's route, checks the result, and writes the audit row. The routes are in direct.hpp, sandboxed.hpp and
// session_sandbox.hpp. The daemon owns the service, and awaits `drain` before destroying it.
class ToolService {
 public:
  struct Wiring {
    Clock& clock;
    LedgerQueue& ledger;
    Scheduler& scheduler;
    RunService& runs;
    SandboxService& sandboxes;
    SnapshotStore& snapshots;
  };

  ToolService(const Executor& executor, Wiring wiring, const ToolSettings& settings);
  ~ToolService();

  // Calls under way keep the definition that they began with.
  void adopt_sessions();  // Of earlier daemons. Call it once the SnapshotStore has adopted their snapshots.
  void reload(const ToolSettings& settings);

  // The tools that the caller may see, including blocked ones.
  [[nodiscard]] std::vector<std::shared_ptr<const Tool>> tools_for(const Caller& caller, bool has_session) const;

  // The call's audit row is committed before a result is returned.
  [[nodiscard]] Task<OrRefusal<ToolResult>> call(ToolCall call);

  [[nodiscard]] bool has_sandbox(const Caller& caller, const std::string& session) const;

  // Deletes the session's sandbox, if it has one.
  [[nodiscard]] Task<> end_session(const Caller& caller, const std::string& session) const;

  // Refuses new calls, and completes when none is under way.
  [[nodiscard]] Task<> drain();

 private:
  [[nodiscard]] SessionServices session_services() const;
  [[nodiscard]] bool is_named_for(const Caller& caller, const Tool& tool) const;
  [[nodiscard]] bool is_permitted(const Caller& caller, const Tool& tool) const;
  [[nodiscard]] std::shared_ptr<const Tool> admit(const ToolCall& call) const;
  Task<ToolResult> check_and_carry_out(const Tool& tool, const ToolCall& call);
  Task<ToolResult> carry_out(const Tool& tool, const ToolCall& call);

  Wiring with_;
  std::vector<std::shared_ptr<const Tool>> tools_;
  Duration session_idle_{};
  std::unique_ptr<OneCallSessions> one_call_sessions_;
  AsyncHttp http_;
  int calls_ = 0;
  bool is_draining_ = false;
  Condition call_ended_;
};

}  // namespace sandfleet
