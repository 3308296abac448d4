#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "core/template.hpp"
#include "cost_model/tenant_spend.hpp"
#include "scheduler/metering/ledger_queue.hpp"

namespace sandfleet {

// Turns each sandbox's changes of state into the ledger's intervals. From `open` to `close` a sandbox is in exactly one
// interval, which has one state, one rate and one payer. The rows go out through the LedgerQueue within 10 ms. The
// daemon owns the meter for its whole life.
class Meter {
 public:
  // How often the ledger learns that the daemon is alive. After a crash, an open interval ends at the last heartbeat
  // unless more is known of its sandbox.
  static constexpr Duration kHeartbeat = std::chrono::seconds(1);

  // The length and the cost of an interval.
  struct Charge {
    Duration time{};
    double usd = 0;
  };

  // `ledger` is only read, for the next sandbox id, for what tenants have spent so far, and for the leases that go on
  // from the last daemon. Each of those is open from the start, and must be adopted or closed.
  Meter(Clock& clock, LedgerQueue& queue, Ledger& ledger, Calendar calendar = {});

  [[nodiscard]] LedgerQueue& queue() const { return queue_; }

  // Begins a new sandbox's first interval.
  [[nodiscard]] SandboxId open(const Template& spec, double usd_per_second, SandboxState state = SandboxState::starting,
                               Attribution payer = {});

  // Takes over a cloud sandbox that an earlier daemon left, in the interval that the ledger's recovery opened for it.
  void resume(const LeftRunning& left);

  // Records what the provider says of a sandbox. From now on its time is counted no further than its expiry.
  void note_cloud_sandbox(CloudSandboxRow row, bool must_survive_power_cut);

  // Corrects the start and the rate of the sandbox's present interval.
  void correct(SandboxId id, Instant began, double usd_per_second);

  void correct_rate(SandboxId id, double usd_per_second) { correct(id, open_.at(id).began, usd_per_second); }

  // Begins the sandbox's next interval, and returns the charge of the interval that ends.
  Charge enter(SandboxId id, SandboxState state, double usd_per_second, Attribution payer = {});

  // Like `enter`, but keeps the rate and the payer.
  Charge change_state(SandboxId id, SandboxState state);
  // Like `enter`, but keeps the state and the payer.
  Charge change_rate(SandboxId id, double usd_per_second);

  [[nodiscard]] SandboxState state_of(SandboxId id) const { return open_.at(id).row.state; }
  [[nodiscard]] double usd_per_second(SandboxId id) const { return open_.at(id).row.usd_per_second; }
  // The charge of the sandbox's present interval, up to now.
  [[nodiscard]] Charge charge_so_far(SandboxId id) const;

  // Ends the sandbox's last interval. A provider's rounding up to its billing increment is money and not time, so
  // `rounding_usd` raises the rate of that interval.
  void close(SandboxId id, std::string reason, Instant ended, double rounding_usd);
  void close(SandboxId id, std::string reason) { close(id, std::move(reason), clock_.now(), 0); }

  // Tells the meter that the sandbox of a lease that goes on from the last daemon is alive. If the sandbox was
  // presumed to have ended, the rest of its time without a daemon is counted now. Returns the cost of that rest.
  double note_adopted(SandboxId id);

  // Like `close`, for a sandbox that may have ended before it was adopted. `unseen_end` is as the backend's
  // `take_unseen_end` gives it. The ledger and the tenant's spend are corrected to that end, but keep the time until
  // the sandbox was last seen.
  void settle(SandboxId id, std::string reason, std::optional<WallTime> unseen_end);

  // Leases under way count up to the last heartbeat.
  [[nodiscard]] const TenantSpend& tenant_spend() const { return tenant_spend_; }

  // Stops the heartbeat and commits the last rows.
  [[nodiscard]] Task<tl::expected<void, std::string>> finish();

 private:
  struct OpenInterval {
    IntervalRow row;
    Instant began;
    Instant expires = Instant::max();
    double usd_in_tenant_spend = 0;  // The part of its cost that `tenant_spend_` has already.
    std::optional<CloudSandboxRow> cloud_sandbox;
  };

  double confirm(KeptInterval& kept, WallTime ran_until);
  void begin(OpenInterval& interval, Instant now);
  static Charge charge_until(const OpenInterval& interval, Instant now);
  Charge end(OpenInterval& interval, Instant now);
  void add_to_tenant_spend(OpenInterval& interval, double usd);
  void follow_clock_step();
  void queue_open_intervals();
  void beat();

  Clock& clock_;
  LedgerQueue& queue_;
  WallTime wall_time_at_boot_ = clock_.to_wall_time({});
  SandboxId next_id_;
  std::unordered_map<SandboxId, OpenInterval> open_;
  std::unordered_map<SandboxId, KeptInterval> inherited_;  // The first interval of each lease that has gone on.
  std::vector<SandboxId> unwritten_;  // Sandboxes whose open interval began or changed since the last commit.
  TenantSpend tenant_spend_;
  std::unique_ptr<Alarm> heartbeat_;
};

}  // namespace sandfleet
