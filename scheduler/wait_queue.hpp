#pragma once

#include <list>

#include "async/condition.hpp"
#include "scheduler/lease.hpp"
#include "scheduler/router.hpp"

namespace sandfleet {

struct Waiter {
  LeaseRequest request;
  Tenants::Place place;
  std::size_t offer = 0;
  Wish wish;
  Instant arrived;
  TenantId tenant = kNoTenant;
  std::optional<Destination> route;  // It may change for as long as it waits.
  bool is_counted = false;           // By a pool's sizer.
  bool is_new = true;
  std::pair<int, std::uint64_t> turn;
  std::optional<OrRefusal<Lease>> answer;
  Condition answered;
};

// Those who wait for a sandbox: each tenant's in the order that they came, and fairly between tenants.
class WaitQueue {
 public:
  using Place = std::list<Waiter*>::iterator;

  explicit WaitQueue(QueueLimits limits) : limits_(limits) {}

  void set_limits(QueueLimits limits) { limits_ = limits; }
  [[nodiscard]] const QueueLimits& limits() const { return limits_; }

  [[nodiscard]] Place begin() { return waiters_.begin(); }
  [[nodiscard]] Place end() { return waiters_.end(); }
  [[nodiscard]] std::size_t size() const { return waiters_.size(); }
  [[nodiscard]] bool empty() const { return waiters_.empty(); }

  Place add(Waiter& waiter);

  // Takes it out, and gives the next.
  Place answer(Place place, OrRefusal<Lease> outcome);

  // Tenants take turns, starting with the one that was served longest ago.
  void order_fairly();

  [[nodiscard]] std::optional<Refusal> excess() const;

  // While there is an excess, refuses the newest waiter of the tenant that has the most, unless that is `spared`.
  void push_out_others(const Tenants::Use& spared);

 private:
  [[nodiscard]] bool has_one_tenant() const;

  QueueLimits limits_;
  std::list<Waiter*> waiters_;
  std::int64_t bytes_ = 0;
  std::uint64_t served_ = 0;
};

}  // namespace sandfleet
