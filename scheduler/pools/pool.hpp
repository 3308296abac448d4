#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "scheduler/capacity/site_state.hpp"
#include "scheduler/pools/pool_target.hpp"
#include "scheduler/pools/start_health.hpp"
#include "scheduler/pools/sub_pools.hpp"

namespace sandfleet {

struct PendingStart;

// The sandboxes of one template on one backend. The PoolRegistry owns it, and keeps it for the daemon's life, even when
// a reload removes the template. A snapshot has pools too, which go with it. Its fields are grouped by the class that
// is in charge of them.
class Pool {
 public:
  Pool(std::shared_ptr<const Template> initial_spec, SiteState& site);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // The PoolRegistry's.
  std::shared_ptr<const Template> spec;  // Its `backend` is this pool's.
  bool is_removed = false;
  Pool* home = nullptr;  // For a snapshot's pool: that of its template, in which its leases count.
  int generation = 0;    // Rises each time that a reload outdates the pool's sandboxes.

  // The Dormancy's.
  bool is_dormant = true;
  WallTime woken_at;   // When it last had a waiter or a hint, or was woken for another reason.
  WallTime needed_at;  // When it was last seen to have a use or a target.

  // The Starter's.
  std::list<PendingStart*> starts;  // Oldest first, without those that were cancelled.
  int provisions = 0;               // How many are under way.
  bool wants_trial = false;         // A base should be started as soon as there is room, to show whether that works.
  StartHealth health;

  // The Fleet's.
  std::deque<SandboxId> ready;                 // Oldest first.
  std::deque<SandboxId> outdated;              // Of an earlier template, so never handed out. They count as stopping.
  std::optional<std::int64_t> measured_bytes;  // The memory of one ready sandbox.

  // The Dispatcher's.
  PoolTarget target;
  SubPools sub_pools;

  [[nodiscard]] Site& site() const { return site_.site(); }
  [[nodiscard]] SiteState& site_state() const { return site_; }
  [[nodiscard]] Footprint footprint() const { return site().footprint(*spec, measured_bytes); }

  // Whether the pool starts nothing until it is asked for a sandbox, and becomes dormant when it is not used.
  [[nodiscard]] bool is_on_demand() const { return target.goal().is_on_demand; }

  [[nodiscard]] int starting() const { return static_cast<int>(starts.size()); }
  [[nodiscard]] int unused() const { return static_cast<int>(ready.size()) + starting(); }
  [[nodiscard]] int busy() const { return busy_; }
  [[nodiscard]] int stopping() const { return stopping_; }
  [[nodiscard]] bool is_empty() const { return unused() + busy_ + stopping_ + provisions == 0; }

  // How many leases the pool has served, and their length in all.
  [[nodiscard]] std::int64_t leases() const { return leases_; }
  [[nodiscard]] Duration busy_time(Instant now) const { return busy_time_ + (busy_ * (now - counted_until_)); }

  // Each of these keeps the pool's counts and the site's book in step.
  void begin_lease(std::int64_t bytes, Instant now);
  void finish_lease(std::int64_t bytes, Instant now);
  void begin_stop(std::int64_t bytes, Instant now);
  void finish_stop(std::int64_t bytes);

  // Whether a lease that has another backend should go there.
  [[nodiscard]] bool is_failing() const;

  // Why the pool's starts are waiting in the site's own scheduler, if some are.
  [[nodiscard]] std::optional<std::string> shortage() const;

  // Why no lease can be served here for now, however long it waits its turn. Given a `sub_pool`, only that one's ready
  // sandboxes count.
  [[nodiscard]] std::optional<Refusal> refusal(Instant now, const SubPool* sub_pool = nullptr) const;

  // The counts and sizes for a dispatch, without the target. No sandbox starts while the ledger cannot be written.
  [[nodiscard]] PoolView view(Instant now, bool is_ledger_writable) const;

 private:
  [[nodiscard]] std::optional<Refusal> budget_refusal() const;
  void count_busy(int change, Instant now);

  SiteState& site_;
  int busy_ = 0;
  int stopping_ = 0;
  std::int64_t leases_ = 0;
  Duration busy_time_{};  // Up to `counted_until_`.
  Instant counted_until_;
};

// What the template asks of the size of its pool at a site.
[[nodiscard]] SizingGoal sizing_goal(const Template& spec, const Site& site);

}  // namespace sandfleet
