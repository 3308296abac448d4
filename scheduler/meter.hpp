#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "async/clock.hpp"
#include "async/condition.hpp"
#include "core/template.hpp"
#include "cost_model/tenant_spend.hpp"
#include "store/ledger_writer.hpp"

namespace sandfleet {

// Turns sandboxes' changes of state into ledger rows. They go out with the next commit, within 10 ms.
class Meter {
 public:
  static constexpr Duration kHeartbeat = std::chrono::seconds(1);

  // What an interval came to.
  struct Charge {
    Duration time{};
    double usd = 0;
  };

  Meter(Executor executor, Clock& clock, Ledger& ledger, Calendar calendar = {});

  [[nodiscard]] SandboxId open(const Template& spec, double usd_per_second,
                               SandboxState state = SandboxState::starting);

  // Takes over the interval that the ledger opened for it.
  void resume(const LeftRunning& left);

  // From now on its time is counted no further than its expiry.
  void note_cloud_sandbox(CloudSandboxRow rental, bool must_survive_power_cut);

  // Corrects the interval that it is in.
  void restate(SandboxId id, Instant began, double usd_per_second);

  // Returns the charge of the state that it leaves.
  Charge enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer = {});

  // The same, at the same rate and for the same payer.
  Charge shift(SandboxId id, SandboxState state);

  // Of the state that it is in.
  [[nodiscard]] Charge charge_so_far(SandboxId id) const;

  void close(SandboxId id, std::string reason) { close(id, std::move(reason), clock_.now(), 0); }

  // The rounding up to a billing increment is money and not time, so it raises the rate of the last interval.
  void close(SandboxId id, std::string reason, Instant ended, double rounding_usd);

  void record(RunRow run) { pending_.runs.push_back(std::move(run)); }
  void record(RunKeyRow key);  // Its commit is synced, so that the code runs at most once even after a power cut.
  void record(AuditRow row) { pending_.audit.push_back(std::move(row)); }

  // Leases under way count up to the last heartbeat.
  [[nodiscard]] const TenantSpend& tenant_spend() const { return tenant_spend_; }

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
    Instant expires = Instant::max();
    double usd_in_tenant_spend = 0;
    std::optional<CloudSandboxRow> cloud_sandbox;
  };

  void begin(OpenInterval& interval, Instant now);
  static Charge charge_until(const OpenInterval& interval, Instant now);
  Charge end(OpenInterval& interval, Instant now);
  void add_to_tenant_spend(OpenInterval& interval, double usd);
  void follow_clock_step();
  void submit(std::function<void()> done);
  void beat();

  Executor executor_;
  Clock& clock_;
  WallTime wall_time_at_boot_ = clock_.to_wall_time({});
  SandboxId next_id_;
  std::unordered_map<SandboxId, OpenInterval> open_;
  std::vector<SandboxId> newly_open_;
  TenantSpend tenant_spend_;
  LedgerBatch pending_;
  std::optional<std::string> failure_;
  std::unique_ptr<Alarm> heartbeat_;
  std::unique_ptr<Alarm> soon_;
  bool is_commit_due_ = false;
  LedgerWriter writer_;
};

}  // namespace sandfleet
