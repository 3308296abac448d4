#include "scheduler/wait_queue.hpp"

#include <fmt/core.h>

namespace sandfleet {

WaitQueue::Place WaitQueue::add(Waiter& waiter) {
  bytes_ += waiter.request.queued_bytes;
  ++waiter.place->waiting;
  waiter.place->waiting_bytes += waiter.request.queued_bytes;
  return waiters_.insert(waiters_.end(), &waiter);
}

WaitQueue::Place WaitQueue::answer(Place place, OrRefusal<Lease> outcome) {
  Waiter& waiter = **place;
  bytes_ -= waiter.request.queued_bytes;
  --waiter.place->waiting;
  waiter.place->waiting_bytes -= waiter.request.queued_bytes;
  if (outcome) waiter.place->last_served = ++served_;
  waiter.place.reset();
  waiter.answer.emplace(std::move(outcome));
  waiter.answered.notify();
  return waiters_.erase(place);
}

bool WaitQueue::has_one_tenant() const {
  return waiters_.empty() || waiters_.front()->place->waiting == std::ssize(waiters_);
}

void WaitQueue::order_fairly() {
  if (has_one_tenant()) return;
  std::map<const Tenants::Use*, int> ahead;
  for (Waiter* waiter : waiters_) {
    const Tenants::Use& use = *waiter->place;
    waiter->turn = {ahead[&use]++, use.last_served};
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

void WaitQueue::push_out_others(const Tenants::Use& spared) {
  while (std::optional<Refusal> refusal = has_one_tenant() ? std::nullopt : excess()) {
    const bool is_too_long = std::ssize(waiters_) > limits_.length;
    const auto share_of = [is_too_long](const Tenants::Use& use) {
      return is_too_long ? use.waiting : use.waiting_bytes;
    };
    const auto largest = std::ranges::max_element(waiters_.rbegin(), waiters_.rend(), {},
                                                  [&](const Waiter* each) { return share_of(*each->place); });
    if (share_of(*(*largest)->place) <= share_of(spared)) return;
    answer(std::prev(largest.base()), tl::make_unexpected(std::move(*refusal)));
  }
}

}  // namespace sandfleet
