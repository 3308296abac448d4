#include "scheduler/capacity/memory_grants.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/at_exit.hpp"
#include "scheduler/lease.hpp"

namespace sandfleet {
namespace {

using std::chrono::milliseconds;

constexpr Duration kSteadyAfter = std::chrono::seconds(1);  // With no growth for so long, a sandbox is steady.
constexpr Duration kReviewGap = milliseconds(20);           // Between reviews, while anything waits for memory.
constexpr Duration kMeasurementGap = milliseconds(250);     // Between measurements of what the sandboxes hold.

}  // namespace

MemoryGrants::MemoryGrants(Executor executor, Clock& clock, SiteState& site, const SchedulerSettings& settings)
    : executor_(std::move(executor)), clock_(clock), site_(site), settings_(settings), next_review_(clock, [this] {
        review();
      }) {}

void MemoryGrants::note_waiting_run() {
  if (members_.empty()) return;
  runs_waited_at_ = clock_.now();
  next_review_.ring_by(clock_.now() + (is_short_ ? kReviewGap : Duration(0)));
}

MemoryRoom MemoryGrants::room() const {
  const SiteMemory host = site_.memory();
  // Bases come out of this share, so that runs have all of theirs.
  const auto share_bytes =
      static_cast<std::int64_t>(static_cast<double>(host.total_bytes) * settings_.long_lived_share);
  return {.share_bytes = share_bytes - host.base_bytes,
          .host_bytes = host.total_bytes - host.base_bytes,
          .do_runs_wait = clock_.now() - kSteadyAfter < runs_waited_at_};
}

MemoryClaim MemoryGrants::claim_of(const Member& member) const {
  const Instant now = clock_.now();
  const bool may_shrink = member.monitor && !member.booked && !member.is_changing && member.waiting_calls == 0;
  MemoryClaim claim{.tenant = member.tenant,
                    .limit_bytes = member.limit_bytes,
                    .held_bytes = member.monitor ? member.held_bytes : member.limit_bytes,
                    .state = member.state,
                    .has_waiting_call = member.waiting_calls > 0 && !member.is_changing,
                    .is_idle = may_shrink && member.calls == 0 && now - kSteadyAfter >= member.last_stall,
                    .is_steady = may_shrink && now - kSteadyAfter >= member.last_growth,
                    .is_measure_outdated = member.last_call_end > member.last_measurement};
  if (member.booked) claim.state = member.booked == MemoryOrder::reserve_whole ? State::whole : State::watched;
  return claim;
}

std::int64_t MemoryGrants::reserved_bytes() const {
  const std::int64_t most_bytes = room().host_bytes;
  std::int64_t bytes = 0;
  for (const auto& [id, member] : members_) bytes += std::min(most_bytes, claim_of(*member).reserved_bytes());
  return bytes;
}

bool MemoryGrants::has_room_for(std::int64_t limit_bytes) const {
  std::int64_t bytes = margin_bytes(limit_bytes);
  for (const auto& [id, member] : members_) bytes += claim_of(*member).watched_bytes();
  return members_.empty() || bytes <= room().share_bytes;
}

// Whether the whole limit of `member` fits beside what the others use, even if not beside what they have reserved.
bool MemoryGrants::is_memory_unused_for(const Member& member) const {
  std::int64_t bytes = 0;
  for (const auto& [id, each] : members_) {
    const MemoryClaim claim = claim_of(*each);
    const bool may_fill_limit = each.get() == &member || each->may_finish_write;
    bytes += may_fill_limit ? claim.limit_bytes : std::max(claim.used_bytes(), claim.watched_bytes());
  }
  return bytes <= room().share_bytes;
}

void MemoryGrants::add(const std::shared_ptr<Lease>& lease, std::string tenant, SetStalled set_stalled) {
  const auto member = std::make_shared<Member>(Member{.lease = lease,
                                                      .set_stalled = std::move(set_stalled),
                                                      .monitor = lease->sandbox().make_monitor(),
                                                      .tenant = std::move(tenant),
                                                      .limit_bytes = lease->spec().limits.memory_bytes,
                                                      .billed_bytes = lease->billed_bytes(),
                                                      .held_bytes = lease->sandbox().idle_bytes(),
                                                      .last_turn = clock_.now()});
  members_[lease->id()] = member;
  lease->count_as(member->billed_bytes);
  if (member->monitor && reserved_bytes() > room().share_bytes) give_order(member, MemoryOrder::shrink);
  review();
}

void MemoryGrants::remove(SandboxId id) {
  const std::shared_ptr<Member> member = members_.extract(id).mapped();
  // Its memory is in use until the teardown is over.
  member->lease.lock()->count_as(std::max(member->billed_bytes, claim_of(*member).reserved_bytes()));
  member->lease.reset();
  member->changed.notify();
  update_book();
  next_review_.ring_by(clock_.now());
}

Task<CallReservation> MemoryGrants::reserve_for_call(SandboxId id, std::stop_token stop) {
  const std::shared_ptr<Member> member = members_.at(id);
  const int watched_starts = member->watched_starts;
  std::function<bool()> may_start = [&] {
    return member->state == State::whole || member->watched_starts != watched_starts;
  };
  if (!may_start()) {
    if (member->waiting_calls++ == 0) member->last_turn = clock_.now();
    const AtExit stop_waiting([&member] { --member->waiting_calls; });
    review();
    co_await wait_until(member, std::move(may_start), std::move(stop));
  }
  ++member->calls;
  member->last_turn = clock_.now();
  // A new call is expected to grow. But in a shortage, one call after another must not keep the limit from others.
  if (!is_short_) member->last_growth = clock_.now();
  co_return CallReservation(member.get(), [member, &clock = clock_](const void* /*same*/) {
    --member->calls;
    member->last_call_end = clock.now();
  });
}

Task<> MemoryGrants::await_unstalled(SandboxId id) {
  const std::shared_ptr<Member> member = members_.at(id);
  std::function<bool()> is_running = [&member] { return member->state != State::stalled; };
  if (!is_running()) co_await wait_until(member, std::move(is_running), std::stop_token());
}

Task<> MemoryGrants::wait_until(std::shared_ptr<Member> member, std::function<bool()> is_done, std::stop_token stop) {
  const Duration longest_wait = settings_.queue.wait;
  bool is_late = false;
  const auto deadline = clock_.after(longest_wait, [&] {
    is_late = true;
    member->changed.notify();
  });
  const std::stop_callback on_stop(stop, [&member] { member->changed.notify(); });
  for (;;) {
    if (member->lease.expired()) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
    throw_if_cancelled(stop);
    if (is_done()) co_return;
    if (is_late) break;
    co_await member->changed.wait();
  }
  const std::string detail = fmt::format(
      "the host had no room for this sandbox's {} MiB of memory within {} s (queue.max_wait_s), so the call did not "
      "start. Files count as memory: delete some, or other sandboxes",
      member->limit_bytes / kMiB, to_seconds(longest_wait));
  throw Refused(Refusal{RefusalCode::queue_timeout, detail, 1});
}

void MemoryGrants::review() {
  std::vector<std::shared_ptr<Member>> line;
  line.reserve(members_.size());
  for (const auto& [id, member] : members_) {
    if (!member->is_changing && std::exchange(member->has_grown, false)) note_growth(*member);
    line.push_back(member);
  }
  std::ranges::sort(line, {}, &Member::last_turn);
  std::vector<MemoryClaim> claims;
  claims.reserve(line.size());
  for (const auto& member : line) claims.push_back(claim_of(*member));
  const MemoryRoom host = room();
  const std::vector<MemoryOrder> orders = plan_memory(std::move(claims), host);
  for (std::size_t index = 0; index < line.size(); ++index) give_order(line[index], orders[index]);
  update_book();

  // Memory that is booked here goes to no new run, so it is free as soon as enough runs have ended.
  const bool is_booked_free = site_.memory().free_bytes >= 0;
  is_short_ = host.do_runs_wait;
  for (const auto& member : line) {
    if (!member->is_changing && member->booked && is_booked_free) change(member, resume(member, *member->booked));
    if (!member->is_changing && member->state == State::stalled && !member->is_frozen) change(member, stall(member));
    const bool is_waiting = member->booked || member->waiting_calls > 0 || member->state == State::stalled;
    is_short_ = is_short_ || (is_waiting && !member->is_changing);
  }

  next_review_.forget_requests();
  // A new sandbox is refused by what the others last held, so that is kept up to date for as long as it might be.
  const bool may_refuse_sandboxes = !has_room_for(host.host_bytes) && std::ranges::any_of(line, [](const auto& each) {
    return each->monitor != nullptr;
  });
  if (!is_short_ && !may_refuse_sandboxes) return;
  next_review_.ring_by(clock_.now() + (is_short_ ? kReviewGap : kMeasurementGap));
  if (clock_.now() < next_measurement_) return;
  next_measurement_ = clock_.now() + kMeasurementGap;
  for (const auto& member : line) {
    if (member->monitor && !member->is_measuring) spawn(executor_, measure(member));
  }
}

void MemoryGrants::note_growth(Member& member) const {
  if (member.state != State::watched) return;
  member.state = State::stalled;
  member.held_bytes += margin_bytes(member.limit_bytes) / 2;
  member.last_turn = clock_.now();
}

void MemoryGrants::give_order(const std::shared_ptr<Member>& member, MemoryOrder order) {
  if (member->is_changing) return;  // The next review comes when the change is over.
  switch (order) {
    case MemoryOrder::none:
      break;
    case MemoryOrder::shrink:
      member->state = State::shrinking;
      change(member, watch(member));
      break;
    case MemoryOrder::start_watched:
      ++member->watched_starts;
      member->changed.notify();
      break;
    case MemoryOrder::extend_margin:
      // Until the sandbox is frozen, what it holds is only a guess.
      if (member->is_frozen) member->booked = order;
      break;
    case MemoryOrder::reserve_whole:
      member->booked = order;
      break;
  }
}

void MemoryGrants::update_book() {
  std::int64_t billed_bytes = 0;
  for (const auto& [id, member] : members_) billed_bytes += member->billed_bytes;
  site_.set_long_lived_memory({.reserved_bytes = reserved_bytes(), .billed_bytes = billed_bytes});
}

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

Task<> MemoryGrants::watch(std::shared_ptr<Member> member) {
  std::function<void()> on_growth = [this, weak = std::weak_ptr(member)] {
    const std::shared_ptr<Member> grown = weak.lock();
    if (!grown || grown->lease.expired()) return;
    grown->has_grown = true;
    review();
  };
  const std::int64_t growth_bytes = margin_bytes(member->limit_bytes) / 2;
  const std::optional<std::int64_t> held = co_await member->monitor->watch_memory(growth_bytes, std::move(on_growth));
  if (held) {
    member->held_bytes = *held;
    member->state = State::watched;
  } else if (member->state == State::shrinking) {
    member->state = State::whole;
    member->monitor.reset();
  } else {
    member->state = State::stalled;  // Its whole limit is not reserved, so it must not run without a watch.
  }
}

Task<> MemoryGrants::stall(std::shared_ptr<Member> member) {
  // The freeze of a watched sandbox cuts a long write short, so the watch goes first where the write can do no harm.
  member->may_finish_write = is_memory_unused_for(*member);
  if (member->may_finish_write) co_await member->monitor->unwatch_memory();
  co_await member->set_stalled(true);
  member->is_frozen = true;
  member->held_bytes = co_await member->monitor->held_bytes();
  member->may_finish_write = false;
}

Task<> MemoryGrants::resume(std::shared_ptr<Member> member, MemoryOrder order) {
  if (member->state == State::stalled) member->last_stall = clock_.now();
  if (order == MemoryOrder::reserve_whole) {
    co_await member->monitor->unwatch_memory();
    member->state = State::whole;
  } else {
    co_await watch(member);
  }
  member->booked.reset();
  member->last_growth = clock_.now();
  if (member->state == State::stalled || !member->is_frozen) co_return;
  co_await member->set_stalled(false);
  member->is_frozen = false;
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
    change(member, watch(member));
  }
}

}  // namespace sandfleet
