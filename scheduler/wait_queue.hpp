#pragma once

#include <list>

#include "async/condition.hpp"
#include "scheduler/lease.hpp"
#include "scheduler/placement/routing_round.hpp"

namespace sandfleet {

// One request for a lease, from its arrival until it is answered. It lives in the frame of `Scheduler::wait_for_lease`.
struct Waiter {
  LeaseRequest request;
  bool is_long_lived = false;
  Tenants::Slot tenant_slot;
  TenantId tenant = kNoTenant;
  const TemplatePools* pools = nullptr;
  PlacementPreference preference;
  Instant arrived;

  PoolChoice choice;        // Made anew in each dispatch. It has no pool if a reload has removed the template.
  bool is_counted = false;  // A pool's sizer has been told of its arrival.
  bool is_new = true;       // No dispatch has seen it yet.
  std::pair<int, std::uint64_t> turn;  // The sort key of `order_fairly`.
  std::optional<OrRefusal<Lease>> answer;
  Condition answered;
};

// The requests that wait for a sandbox: each tenant's in the order that they came, and fairly between tenants. The
// scheduler owns the queue, and the Dispatcher serves it.
class WaitQueue {
 public:
  using Position = std::list<Waiter*>::iterator;

  // `limits` must outlive the queue, and may change on a reload.
  explicit WaitQueue(const QueueLimits& limits) : limits_(limits) {}

  [[nodiscard]] Position begin() { return waiters_.begin(); }
  [[nodiscard]] Position end() { return waiters_.end(); }
  [[nodiscard]] std::size_t size() const { return waiters_.size(); }
  [[nodiscard]] bool empty() const { return waiters_.empty(); }

  Position add(Waiter& waiter);

  // Wakes the waiter with its outcome and removes it. Returns the position of the next.
  Position answer(Position position, OrRefusal<Lease> outcome);

  // Sorts the queue so that tenants take turns, starting with the tenant that was served longest ago.
  void order_fairly();

  // The refusal to give if the queue is past its limit on length or on memory.
  [[nodiscard]] std::optional<Refusal> excess() const;

  // While there is an excess, refuses the newest waiter of the tenant that has the most waiting. It stops when no
  // tenant has more than `spared`.
  void push_out_others(const Tenants::Counters& spared);

 private:
  [[nodiscard]] bool has_one_tenant() const;

  const QueueLimits& limits_;
  std::list<Waiter*> waiters_;
  std::int64_t bytes_ = 0;
  std::uint64_t served_ = 0;
};

}  // namespace sandfleet
