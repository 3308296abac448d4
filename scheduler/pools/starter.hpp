#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "scheduler/pools/fleet.hpp"

namespace sandfleet {

// The base that is to build a sandbox, or why there can be none. Null for a backend that has no bases.
using BaseOrFailure = OrStartFailure<std::shared_ptr<BaseHandle>>;

// One sandbox from the order to start it until it is ready, or until nothing of it is left.
struct PendingStart {
  std::shared_ptr<const Template> spec;
  Instant ordered;
  BaseOrFailure base;
  SandboxOrigin origin;
  std::stop_source stop;
  std::optional<SandboxId> open_row;  // The row in the ledger, for as long as closing it is up to this start.
  const char* end_reason = "never_created";

  // Set once the start is cancelled or has failed with a row open. It then counts as a stopping sandbox of this size.
  std::optional<std::int64_t> stopping_bytes;

  [[nodiscard]] bool is_cancelled() const { return stopping_bytes.has_value(); }
};

// Provisions pools, starts their bases and sandboxes, and hands each sandbox to the Fleet when it is ready. It decides
// nothing; the Dispatcher does. The scheduler owns it.
class Starter {
 public:
  // `on_change` is called when a start or a provision has ended, and never from within a call.
  Starter(Executor executor, Clock& clock, Fleet& fleet, LedgerQueue& ledger, std::function<void()> on_change);

  // Learns whether the pool's template can run, which also spares its first start the wait. A pool with bases is only
  // marked as wanting a trial, because a base needs room: a later dispatch calls `try_base`.
  void provision(Pool& pool);
  void try_base(Pool& pool, SubPool& sub_pool);

  // Takes the place of `provision` for an on-demand pool. It starts no process, and so finds only the obstacles that
  // can be seen from outside. If there is none, the pool's earlier failures are forgotten.
  void check_for_obstacle(Pool& pool);

  // Provisions an unavailable pool again, if its backoff allows. Unlike a start, that makes no sandbox to pay for.
  void retry_if_unavailable(Pool& pool);

  void start(Pool& pool, SubPool& sub_pool);

  // Cancels the sub-pool's newest start, which must exist.
  void cancel_start(Pool& pool, const SubPool& sub_pool);
  void cancel_all_starts(Pool& pool);

  // Counts the pool's oldest start as a failure if it has taken far too long.
  void note_if_hung(Pool& pool);

  // Starts a successor to the sub-pool's zygote, if one is due and the site has room to spare.
  void renew_zygote(Pool& pool, SubPool& sub_pool);

  // Fails the starts and provisions under way, and any later one.
  void abandon() { abandon_.request_stop(); }

 private:
  [[nodiscard]] BaseOrFailure base_of(Pool& pool, SubPool& sub_pool);
  [[nodiscard]] std::shared_ptr<CountedBase> start_base(Pool& pool);
  Task<> run_provision(Pool& pool, std::shared_ptr<const Template> spec, int generation, BaseOrFailure base);
  Task<> run_start(Pool& pool, std::unique_ptr<PendingStart> start, int streak);
  Task<OrStartFailure<void>> bring_up(Pool& pool, PendingStart& start);
  void cancel(Pool& pool, PendingStart& start);
  void count_as_stopping(Pool& pool, PendingStart& start);

  Executor executor_;
  Clock& clock_;
  Fleet& fleet_;
  LedgerQueue& ledger_;
  std::function<void()> on_change_;
  std::stop_source abandon_;
};

}  // namespace sandfleet
