#include "scheduler/wait_queue.hpp"

#include <fmt/core.h>

#include <cassert>

namespace sandfleet {

WaitQueue::Position WaitQueue::add(Waiter& waiter) {
  bytes_ += waiter.request.queued_bytes;
  ++waiter.tenant_slot->waiting;
  waiter.tenant_slot->waiting_bytes += waiter.request.queued_bytes;
  return waiters_.insert(waiters_.end(), &waiter);
}

WaitQueue::Position WaitQueue::answer(Position position, OrRefusal<Lease> outcome) {
  Waiter& waiter = **position;
  bytes_ -= waiter.request.queued_bytes;
  --waiter.tenant_slot->waiting;
  waiter.tenant_slot->waiting_bytes -= waiter.request.queued_bytes;
  assert(!waiter.answer && "a waiter is answered only once");
  assert(bytes_ >= 0 && waiter.tenant_slot->waiting >= 0 && waiter.tenant_slot->waiting_bytes >= 0);
  if (outcome) waiter.tenant_slot->last_served = ++served_;
  waiter.tenant_slot.reset();
  waiter.answer.emplace(std::move(outcome));
  waiter.answered.notify();
  return waiters_.erase(position);
}

bool WaitQueue::has_one_tenant() const {
  return waiters_.empty() || waiters_.front()->tenant_slot->waiting == std::ssize(waiters_);
}

void WaitQueue::order_fairly() {
  if (has_one_tenant()) return;
  std::map<const Tenants::Counters*, int> ahead;
  for (Waiter* waiter : waiters_) {
    const Tenants::Counters& tenant = *waiter->tenant_slot;
    waiter->turn = {ahead[&tenant]++, tenant.last_served};
  }
  waiters_.sort([](const Waiter* one, const Waiter* other) { return one->turn < other->turn; });
}

std::optional<Refusal> WaitQueue::excess() const {
  if (std::ssize(waiters_) > limits_.length) {
    return Refusal{RefusalCode::queue_full, fmt::format("{} runs are waiting (queue.max_length)", limits_.length), 1};
  }
  if (bytes_ > limits_.bytes) {
    return Refusal{RefusalCode::queue_full,
                   fmt::format("waiting runs would hold more than {} MiB (queue.max_mib)", limits_.bytes / kMiB), 1};
  }
  return std::nullopt;
}

void WaitQueue::push_out_others(const Tenants::Counters& spared) {
  while (std::optional<Refusal> refusal = has_one_tenant() ? std::nullopt : excess()) {
    const bool is_too_long = std::ssize(waiters_) > limits_.length;
    const auto share_of = [is_too_long](const Tenants::Counters& tenant) {
      return is_too_long ? tenant.waiting : tenant.waiting_bytes;
    };
    const auto largest = std::ranges::max_element(waiters_.rbegin(), waiters_.rend(), {},
                                                  [&](const Waiter* each) { return share_of(*each->tenant_slot); });
    if (share_of(*(*largest)->tenant_slot) <= share_of(spared)) return;
    answer(std::prev(largest.base()), tl::make_unexpected(std::move(*refusal)));
  }
}

}  // namespace sandfleet
