#pragma once

#include <vector>

#include "scheduler/earliest_alarm.hpp"
#include "scheduler/wait_queue.hpp"

namespace sandfleet {

// Serves the wait queue and refills the pools. One dispatch does this, all within one turn of the event loop:
//   1. It chooses a pool for each waiter (RoutingRound), and refuses those that cannot be served.
//   2. At each site it describes the pools and the room to `plan_dispatch`, which is pure and makes the decisions.
//   3. It carries that plan out: leases from the Fleet, starts by the Starter, and evictions.
// The scheduler owns it, and asks for a dispatch whenever something has changed.
class Dispatcher {
 public:
  // The scheduler's parts that a dispatch works on.
  struct Parts {
    Clock& clock;
    const SchedulerSettings& settings;
    WaitQueue& queue;
    PoolRegistry& registry;
    Fleet& fleet;
    Starter& starter;
    const PlacementPolicy& placement;
    LedgerQueue& ledger;
    EarliestAlarm& maintenance;  // Leads to a dispatch with a refill.
  };

  explicit Dispatcher(const Parts& parts);

  void dispatch(DispatchScope scope);

  // Makes the lease of a sandbox that the Fleet has entered as leased.
  [[nodiscard]] Lease make_lease(Lease::Grant grant, const LeaseRequest& request, bool is_long_lived);

  // From now on every pool's target is zero.
  void begin_drain() { is_draining_ = true; }
  [[nodiscard]] bool is_draining() const { return is_draining_; }

  // Whether the pool is to be emptied for good.
  [[nodiscard]] bool is_closing(const Pool& pool) const { return is_draining_ || pool.is_removed; }

  // The date for the pools' sizers. They need the time of day, but from a clock that never steps.
  [[nodiscard]] WallTime sizing_time() const { return sizing_time(parts_.clock.now()); }

 private:
  // What one dispatch needs of a waiter. Waiters lie far apart in memory, so a dispatch visits each only once.
  struct Routed {
    WaitQueue::Position position;
    Pool* pool = nullptr;
    SubPool* sub_pool = nullptr;
    Instant deadline;  // Never, once it is served.
  };

  [[nodiscard]] WallTime sizing_time(Instant now) const { return wall_time_at_boot_ + now.time_since_epoch(); }

  [[nodiscard]] std::vector<Routed> route_waiters(Instant now);
  [[nodiscard]] Instant deadline_of(const Waiter& waiter) const;
  [[nodiscard]] std::optional<Refusal> refusal_for(const Waiter& waiter, const SubPool* sub_pool, Instant now) const;
  [[nodiscard]] Refusal timeout_refusal(const Waiter& waiter) const;
  void count_arrival(Waiter& waiter, Pool& pool, bool is_hit) const;

  void update_targets(Instant now);
  void dispatch_at(SiteState& site, std::vector<Routed>& line, DispatchScope scope, Instant now);
  [[nodiscard]] static std::vector<Routed*> waiters_to_plan_at(const SiteState& site, std::vector<Routed>& line);
  [[nodiscard]] PoolView view_of(const Pool& pool, Instant now) const;
  [[nodiscard]] std::vector<PoolView> sub_pool_views_at(SiteState& site, DispatchScope scope, Instant now) const;
  [[nodiscard]] double idle_budget_at(const SiteState& site) const;

  [[nodiscard]] Lease grant(Waiter& waiter, Pool& pool, SubPool& sub_pool);
  [[nodiscard]] std::shared_ptr<const DenialLog> log_denials(Sandbox& sandbox, const LeaseRequest& request) const;
  [[nodiscard]] CredentialSource credentials_of(const std::string& template_name, const LeaseRequest& request) const;
  void carry_out(Pool& pool, const Dispatch& plan, Instant now);
  void carry_out_for(Pool& pool, SubPool& sub_pool, const Dispatch::PoolOrders& orders) const;
  void renew_zygotes_at(const SiteState& site, const Dispatch& plan) const;

  Parts parts_;
  WallTime wall_time_at_boot_;
  bool is_draining_ = false;
};

}  // namespace sandfleet
