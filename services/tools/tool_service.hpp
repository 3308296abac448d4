#pragma once

#include "async/condition.hpp"
#include "net/async_http.hpp"
#include "services/tools/tool_call.hpp"

namespace sandfleet {

class SandboxService;
class LedgerQueue;
class RunService;
class Scheduler;

// Takes every tool call: refuses it, or checks it, carries it out by the tool's route, and checks the result.
class ToolService {
 public:
  struct Wiring {
    Clock& clock;
    LedgerQueue& ledger;
    Scheduler& scheduler;
    RunService& runs;
    SandboxService& leases;
  };

  ToolService(const Executor& executor, Wiring wiring, const ToolSettings& settings);

  // Calls under way keep the definition that they began with.
  void reload(const ToolSettings& settings);

  // Those that the caller may know of, blocked ones included.
  [[nodiscard]] std::vector<std::shared_ptr<const Tool>> tools_for(const Caller& caller, bool has_session) const;

  // Whatever it gives is in the audit by then.
  [[nodiscard]] Task<OrRefusal<ToolResult>> call(ToolCall call);

  void end_session(const Caller& caller, const std::string& session) const;

  // Refuses new calls, and completes when none is under way.
  [[nodiscard]] Task<> drain();

 private:
  [[nodiscard]] bool is_named_for(const Caller& caller, const Tool& tool) const;
  [[nodiscard]] bool is_permitted(const Caller& caller, const Tool& tool) const;
  [[nodiscard]] std::shared_ptr<const Tool> admit(const ToolCall& call) const;
  Task<ToolResult> check_and_carry_out(const Tool& tool, const ToolCall& call);
  Task<ToolResult> carry_out(const Tool& tool, const ToolCall& call);

  Wiring with_;
  std::vector<std::shared_ptr<const Tool>> tools_;
  Duration workbench_idle_{};
  AsyncHttp http_;
  int calls_ = 0;
  bool is_draining_ = false;
  Condition call_ended_;
};

}  // namespace sandfleet
