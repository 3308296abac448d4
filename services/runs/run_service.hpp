#pragma once

#include <functional>
#include <stop_token>

#include "async/task.hpp"
#include "core/run.hpp"

namespace sandfleet {

class Clock;
class Meter;
class Scheduler;
struct Template;

// Gets a run's output as it comes: in all, no more than the template's allowance.
using OutputSink = std::function<void(OutputStream, std::string)>;

// Whether a run, a command or a cell may ask for that much time.
[[nodiscard]] OrRefusal<void> check_timeout(const Template& spec, std::optional<Duration> timeout);

// A run is a lease that executes one program and ends.
class RunService {
 public:
  RunService(Clock& clock, Scheduler& scheduler, Meter& meter) : clock_(clock), scheduler_(scheduler), meter_(meter) {}

  // A result is returned only once it is in the ledger.
  [[nodiscard]] Task<OrRefusal<RunResult>> run(RunRequest request, OutputSink sink, std::stop_token cancel);

  [[nodiscard]] std::string new_id() const;

  // One whose sandbox was lost is logged in any case.
  void set_logging(bool logs_each) { logs_each_ = logs_each; }

 private:
  Task<OrRefusal<RunResult>> try_sandboxes(RunRequest& request, const OutputSink& sink, std::stop_token cancel,
                                           SandboxId& used);
  Task<OrRefusal<void>> write_key(const RunRequest& request, std::string run_id);
  Task<OrRefusal<RunResult>> record(RunResult result, SandboxId sandbox, const RunRequest& request);

  Clock& clock_;
  Scheduler& scheduler_;
  Meter& meter_;
  bool logs_each_ = false;
};

}  // namespace sandfleet
