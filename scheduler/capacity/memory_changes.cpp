// The part of MemoryGrants that carries out the plan's orders, one at a time for each sandbox.
#include "scheduler/capacity/memory_grants.hpp"
#include "scheduler/lease.hpp"

namespace sandfleet {

void MemoryGrants::change(const std::shared_ptr<Member>& member, Task<> steps) {
  member->is_changing = true;
  // The copy of the lease keeps the sandbox from being torn down under the steps.
  spawn(executor_, run_change(member, member->lease.lock(), std::move(steps)));
}

Task<> MemoryGrants::run_change(std::shared_ptr<Member> member, std::shared_ptr<Lease> /*kept*/, Task<> steps) {
  co_await std::move(steps);
  member->is_changing = false;
  member->changed.notify();
  next_review_.ring_by(clock_.now());
}

Task<> MemoryGrants::watch(std::shared_ptr<Member> member, bool has_small_margin) {
  std::function<void()> on_growth = [this, weak = std::weak_ptr(member)] {
    const std::shared_ptr<Member> grown = weak.lock();
    if (!grown || grown->lease.expired()) return;
    grown->has_grown = true;
    review();
  };
  const MemoryClaim claim{.limit_bytes = member->limit_bytes, .has_small_margin = has_small_margin};
  const std::int64_t growth_bytes = claim.own_margin_bytes() / 2;
  const std::optional<std::int64_t> held = co_await member->monitor->watch_memory(growth_bytes, std::move(on_growth));
  if (held) {
    member->held_bytes = *held;
    member->state = State::watched;
    member->has_small_margin = has_small_margin;
    member->has_had_watch = true;
    if (member->price) member->price->charge_as_held(*held);
  } else if (member->state == State::shrinking || !member->has_had_watch) {
    member->state = State::whole;
    member->monitor.reset();
  } else {
    member->state = State::stalled;  // Its whole limit is not reserved, so it must not run without a watch.
  }
}

// For a sandbox that runs nothing yet, and so can count as watched before its watch is in place.
Task<> MemoryGrants::begin_watched(const std::shared_ptr<Member>& member) {
  member->state = State::watched;
  member->has_small_margin = gets_small_margin(*member);
  return watch(member, member->has_small_margin);
}

Task<> MemoryGrants::stall(std::shared_ptr<Member> member) {
  // The freeze of a watched sandbox cuts a long write short, so the watch goes first where the write can do no harm.
  member->may_finish_write = is_memory_unused_for(*member);
  if (member->may_finish_write) co_await member->monitor->unwatch_memory();
  co_await member->holder.set_stalled(true);
  member->is_frozen = true;
  member->held_bytes = co_await member->monitor->held_bytes();
  member->may_finish_write = false;
}

Task<> MemoryGrants::resume(std::shared_ptr<Member> member, MemoryOrder order) {
  if (member->state == State::stalled) member->last_stall = clock_.now();
  const bool wakes = member->state == State::checkpointed;
  if (wakes) {
    co_await member->holder.wake();
    const std::shared_ptr<Lease> lease = member->lease.lock();
    if (!lease) co_return;
    learn_of_checkpoints(*member, lease->sandbox());
    if (member->price) member->price->charge_as_held(member->held_bytes);
  }
  if (order == MemoryOrder::reserve_whole || !member->monitor) {  // The plan counts the whole limit for the latter.
    if (!wakes) co_await member->monitor->unwatch_memory();
    member->state = State::whole;
    if (member->price && member->calls > 0) member->price->charge_as_run();
  } else {
    co_await watch(member, /*has_small_margin=*/false);
  }
  member->booked.reset();
  member->last_growth = clock_.now();
  if (member->state == State::stalled || !member->is_frozen) co_return;
  co_await member->holder.set_stalled(false);
  member->is_frozen = false;
}

Task<> MemoryGrants::save(std::shared_ptr<Member> member, bool only_if_idle) {
  constexpr Duration kRetryWhenAtWork = std::chrono::seconds(5);
  constexpr Duration kRetryAfterFailure = std::chrono::minutes(1);
  double demand = 0;
  if (only_if_idle) demand = co_await member->monitor->cpu_demand();
  if (demand == 0) co_await member->holder.checkpoint(only_if_idle);
  member->is_checkpointing = false;
  const std::shared_ptr<Lease> lease = member->lease.lock();
  if (!lease) co_return;
  learn_of_checkpoints(*member, lease->sandbox());
  if (member->state == State::checkpointed) {
    member->has_grown = false;
    member->next_checkpoint.reset();
  } else if (member->holder.is_idle()) {
    member->next_checkpoint = clock_.now() + (demand > 0 ? kRetryWhenAtWork : kRetryAfterFailure);
  }
}

// No event tells when a sandbox has stopped growing or has freed memory.
Task<> MemoryGrants::measure(std::shared_ptr<Member> member) {
  const std::shared_ptr<UsageMonitor> monitor = member->monitor;
  const std::shared_ptr<Lease> kept = member->lease.lock();
  if (!monitor || !kept) co_return;
  member->is_measuring = true;
  const Instant began = clock_.now();
  const std::int64_t bytes = co_await monitor->held_bytes();
  member->is_measuring = false;
  if (member->lease.expired() || member->is_changing || member->booked) co_return;

  const std::int64_t noise_bytes = margin_bytes(member->limit_bytes) / 4;
  if (member->state == State::whole) {
    if (bytes > member->held_bytes + noise_bytes) member->last_growth = clock_.now();
    member->held_bytes = bytes;
    member->last_measurement = began;
  } else if (member->state == State::watched && bytes < member->held_bytes - (2 * noise_bytes)) {
    change(member, watch(member, member->has_small_margin));
  }
}

}  // namespace sandfleet
