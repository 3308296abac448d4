#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "async/clock.hpp"
#include "async/condition.hpp"
#include "core/template.hpp"
#include "store/ledger_writer.hpp"

namespace sandfleet {

// Turns sandboxes' changes of state into ledger rows. They go out with the next commit, or else the next heartbeat.
class Meter {
 public:
  static constexpr Duration kHeartbeat = std::chrono::seconds(1);

  // What an interval came to.
  struct Charge {
    Duration time{};
    double usd = 0;
  };

  Meter(Executor executor, Clock& clock, Ledger& ledger);

  // Opens a sandbox's row, in the state `starting`.
  [[nodiscard]] SandboxId open(const Template& spec, std::string_view backend, double usd_per_second);

  // Returns the charge of the state that it leaves.
  Charge enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer = {});

  // The same, at the same rate and for the same payer.
  Charge shift(SandboxId id, SandboxState state);

  // Of the state that it is in.
  [[nodiscard]] Charge charge_so_far(SandboxId id) const;

  void close(SandboxId id, std::string reason);

  void record(RunRow run);

  // Completes when all so far is in the ledger, or gives the cause. Rows that fail are retried with the next commit.
  [[nodiscard]] Task<tl::expected<void, std::string>> commit();

  // Commits shortly if nothing else does, so that the rows do not weigh on a run's commit.
  void commit_soon();

  // Why the last commit failed, if it did.
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }

  // Stops the heartbeat and commits the rest.
  [[nodiscard]] Task<tl::expected<void, std::string>> finish();

 private:
  struct OpenInterval {
    IntervalRow row;
    Instant began;
  };

  void begin(OpenInterval& interval, Instant now);
  Charge end(OpenInterval& interval, Instant now);
  void submit(std::function<void()> done);
  void beat();

  Executor executor_;
  Clock& clock_;
  SandboxId next_id_;
  std::unordered_map<SandboxId, OpenInterval> open_;
  std::vector<SandboxId> newly_open_;
  LedgerBatch pending_;
  std::optional<std::string> failure_;
  std::unique_ptr<Alarm> heartbeat_;
  std::unique_ptr<Alarm> soon_;
  bool is_commit_due_ = false;
  LedgerWriter writer_;
};

}  // namespace sandfleet
