#pragma once

#include <functional>
#include <stop_token>

#include "async/task.hpp"
#include "core/run.hpp"

namespace sandfleet {

class Clock;
class LedgerQueue;
class Scheduler;
struct Template;

// Gets a run's output as it comes: in all, no more than the template's allowance.
using OutputSink = std::function<void(OutputStream, std::string)>;

// Whether a run, a command or a cell may ask for that much time.
[[nodiscard]] OrRefusal<void> check_timeout(const Template& spec, std::optional<Duration> timeout);

// Carries out runs. For each it leases a sandbox, executes one program there, ends the lease and writes the run's row.
// The daemon owns the service for its whole life.
class RunService {
 public:
  RunService(Clock& clock, Scheduler& scheduler, LedgerQueue& ledger)
      : clock_(clock), scheduler_(scheduler), ledger_(ledger) {}

  // A result is returned only once it is in the ledger.
  [[nodiscard]] Task<OrRefusal<RunResult>> run(RunRequest request, OutputSink sink, std::stop_token cancel);

  [[nodiscard]] std::string new_id() const;

  // Whether every run is logged. A run whose sandbox was lost is logged in any case.
  void set_logging(bool logs_each) { logs_each_ = logs_each; }

 private:
  Task<OrRefusal<RunResult>> try_sandboxes(RunRequest& request, const OutputSink& sink, std::stop_token cancel,
                                           SandboxId& used);
  Task<OrRefusal<void>> write_key(const RunRequest& request, std::string run_id);
  Task<OrRefusal<RunResult>> record(RunResult result, SandboxId sandbox, const RunRequest& request);

  Clock& clock_;
  Scheduler& scheduler_;
  LedgerQueue& ledger_;
  bool logs_each_ = false;
};

}  // namespace sandfleet
