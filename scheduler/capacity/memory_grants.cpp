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

// The usual margins that the sandboxes with small ones share: for those that grow before the backend's brake applies,
// and as much again for those that it has yet to stop.
constexpr std::size_t kCommonMargins = 8;

}  // namespace

MemoryGrants::MemoryGrants(Executor executor, Clock& clock, SiteState& site, const SchedulerSettings& settings)
    : executor_(std::move(executor)), clock_(clock), site_(site), settings_(settings), next_review_(clock, [this] {
        review();
      }) {}

void MemoryGrants::note_waiting_run(std::int64_t bytes) {
  if (members_.empty()) return;
  run_bytes_ = bytes;
  runs_waited_at_ = clock_.now();
  next_review_.ring_by(clock_.now() + (is_short_ ? kReviewGap : Duration(0)));
}

std::int64_t MemoryGrants::common_margin_bytes() const {
  std::int64_t all = 0;
  std::int64_t largest = 0;
  for (const auto& [id, member] : members_) {
    if (member->state != State::watched || !member->has_small_margin) continue;
    const std::int64_t withheld = std::max<std::int64_t>(0, margin_bytes(member->limit_bytes) - kSmallMarginBytes);
    all += withheld;
    largest = std::max(largest, withheld);
  }
  return std::min(all, largest * std::int64_t{kCommonMargins});
}

MemoryRoom MemoryGrants::room() const {
  const SiteMemory host = site_.memory();
  // Bases come out of this share, so that runs have all of theirs.
  const auto share_bytes =
      static_cast<std::int64_t>(static_cast<double>(host.total_bytes) * settings_.long_lived_share);
  const std::int64_t taken_bytes = host.base_bytes + common_margin_bytes();
  const bool do_runs_wait = clock_.now() - kSteadyAfter < runs_waited_at_;
  return {.share_bytes = share_bytes - taken_bytes,
          .host_bytes = host.total_bytes - taken_bytes,
          .do_runs_wait = do_runs_wait,
          .run_bytes = do_runs_wait ? run_bytes_ : 0};
}

bool MemoryGrants::gets_small_margin(const Member& member) const {
  return member.has_brake && member.calls + member.waiting_calls == 0 && members_.size() > kCommonMargins;
}

// Whether the sandbox got its margin for a call that is over, or when the host had few sandboxes.
bool MemoryGrants::has_needless_margin(const Member& member) const {
  return member.state == State::watched && !member.has_small_margin && !member.booked && gets_small_margin(member) &&
         clock_.now() - kSteadyAfter >= member.last_growth;
}

MemoryClaim MemoryGrants::claim_of(const Member& member) const {
  const Instant now = clock_.now();
  const bool is_checkpointed = member.state == State::checkpointed;
  const int waiting = is_checkpointed ? member.waiting_wakes : member.waiting_calls;
  const bool may_shrink = member.monitor && !member.booked && !member.is_changing && waiting == 0;
  const bool is_running = member.state == State::whole || member.state == State::watched;
  MemoryClaim claim{
      .tenant = member.tenant,
      .limit_bytes = member.limit_bytes,
      .held_bytes = member.monitor ? member.held_bytes : member.limit_bytes,
      .state = member.state,
      .has_waiting_call = waiting > 0 && !member.is_changing,
      .is_idle = may_shrink && member.calls == 0 && now - kSteadyAfter >= member.last_stall,
      .is_steady = may_shrink && now - kSteadyAfter >= member.last_growth,
      .is_measure_outdated = member.last_call_end > member.last_measurement,
      .has_small_margin = member.state == State::watched ? member.has_small_margin : gets_small_margin(member),
      .may_checkpoint =
          member.can_checkpoint && may_shrink && is_running && member.next_checkpoint <= now && member.holder.is_idle(),
      .is_checkpointing = member.is_checkpointing};
  if (member.booked) claim.state = member.booked == MemoryOrder::reserve_whole ? State::whole : State::watched;
  if (member.booked || is_checkpointed) claim.has_small_margin = false;
  return claim;
}

std::int64_t MemoryGrants::reserved_bytes() const {
  const std::int64_t most_bytes = room().host_bytes;
  std::int64_t bytes = common_margin_bytes();
  for (const auto& [id, member] : members_) bytes += std::min(most_bytes, claim_of(*member).reserved_bytes());
  return bytes;
}

bool MemoryGrants::has_room_for(std::int64_t limit_bytes) const {
  std::int64_t bytes = margin_bytes(limit_bytes) + *expected_bytes_;
  for (const auto& [id, member] : members_) {
    const MemoryClaim claim = claim_of(*member);
    const bool can_leave = claim.is_checkpointing || (member->can_checkpoint && !member->next_checkpoint &&
                                                      member->state != State::stalled && member->holder.is_idle());
    if (!can_leave) bytes += claim.watched_bytes();
  }
  return (members_.empty() && *expected_bytes_ == 0) || bytes <= room().share_bytes;
}

std::shared_ptr<const void> MemoryGrants::expect(std::int64_t bytes) {
  *expected_bytes_ += bytes;
  return {this, [all = expected_bytes_, bytes](const void* /*same*/) { *all -= bytes; }};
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

void MemoryGrants::learn_of_checkpoints(Member& member, Sandbox& sandbox) {
  const Checkpoints* checkpoints = sandbox.checkpoints();
  member.can_checkpoint = checkpoints != nullptr && checkpoints->can_checkpoint();
  if (checkpoints == nullptr) return;
  member.limit_bytes = member.lease.lock()->memory_limit() + checkpoints->unshared_bytes();
  if (!checkpoints->is_checkpointed()) return;
  member.state = State::checkpointed;
  member.held_bytes = checkpoints->checkpoint_bytes();
  if (member.price) member.price->charge_nothing();
}

void MemoryGrants::add(const std::shared_ptr<Lease>& lease, std::string tenant, LeaseHolder holder, bool is_adopted) {
  const auto member = std::make_shared<Member>(Member{.lease = lease,
                                                      .holder = std::move(holder),
                                                      .monitor = lease->sandbox().make_monitor(),
                                                      .tenant = std::move(tenant),
                                                      .limit_bytes = lease->memory_limit(),
                                                      .held_bytes = lease->sandbox().idle_bytes(),
                                                      .has_brake = site_.site().has_brake(lease->spec()),
                                                      .last_turn = clock_.now()});
  members_[lease->id()] = member;
  lease->count_as(0);
  if (member->monitor) {
    member->price = std::make_shared<LeasePrice>(executor_, clock_, lease, member->monitor);
    member->price->charge_as_held(is_adopted ? 0 : member->held_bytes, /*is_from_start=*/true);
  }
  learn_of_checkpoints(*member, lease->sandbox());
  // A daemon adopts all its sandboxes in one turn, and one review then serves for them all.
  if (is_adopted) return next_review_.ring_by(clock_.now());
  const bool is_over_share = member->monitor && reserved_bytes() > room().share_bytes;
  if (member->has_brake &&
      lease->spec().has_only_saved_files()) {  // No room for its whole limit was made for the lease.
    if (is_over_share || site_.memory().free_bytes < member->limit_bytes) change(member, begin_watched(member));
  } else if (is_over_share) {
    give_order(member, MemoryOrder::shrink);
  }
  review();
}

void MemoryGrants::remove(SandboxId id) {
  const std::shared_ptr<Member> member = members_.extract(id).mapped();
  // Its memory is in use until the teardown is over.
  const std::int64_t bytes = std::min(site_.memory().total_bytes, claim_of(*member).reserved_bytes());
  member->lease.lock()->count_as(bytes);
  member->lease.reset();
  member->price.reset();
  member->changed.notify();
  update_book();
  next_review_.ring_by(clock_.now());
}

void MemoryGrants::set_limit(SandboxId id, std::int64_t bytes) {
  Member& member = *members_.at(id);
  const std::shared_ptr<Lease> lease = member.lease.lock();
  const std::int64_t growth = bytes - lease->memory_limit();
  const std::int64_t reserved_before = reserved_bytes();
  member.limit_bytes += growth;
  const std::int64_t more = reserved_bytes() - reserved_before;
  if (more > 0 && (more > site_.memory().free_bytes || reserved_before + more > room().share_bytes)) {
    member.limit_bytes -= growth;
    throw Refused({RefusalCode::limit_reached, "memory_mib: the host has no room for that much now", 1});
  }
  lease->set_memory_limit(bytes);
  if (member.price && member.calls > 0 && member.state == State::whole) member.price->charge_as_run();
  update_book();
  next_review_.ring_by(clock_.now());
}

Task<CallReservation> MemoryGrants::reserve_for_call(SandboxId id, std::stop_token stop) {
  const std::shared_ptr<Member> member = members_.at(id);
  const int watched_starts = member->watched_starts;
  std::function<bool()> may_start = [&] {
    // A checkpointed sandbox has been paused under the call, which goes on when it is resumed.
    return member->state == State::whole || member->state == State::checkpointed ||
           member->watched_starts != watched_starts;
  };
  if (!may_start()) {
    if (member->waiting_calls++ == 0) member->last_turn = clock_.now();
    const AtExit stop_waiting([&member] { --member->waiting_calls; });
    review();
    co_await wait_until(member, std::move(may_start), std::move(stop));
  }
  ++member->calls;
  if (member->price && member->state == State::whole) member->price->charge_as_run();
  member->last_turn = clock_.now();
  // A new call is expected to grow. But in a shortage, one call after another must not keep the limit from others.
  if (!is_short_) member->last_growth = clock_.now();
  co_return CallReservation(member.get(), [member, &clock = clock_](const void* /*same*/) {
    if (--member->calls == 0 && member->price && member->state != State::checkpointed)
      member->price->charge_as_held_soon();
    member->last_call_end = clock.now();
  });
}

Task<> MemoryGrants::await_unstalled(SandboxId id) {
  const std::shared_ptr<Member> member = members_.at(id);
  std::function<bool()> is_running = [&member] { return member->state != State::stalled; };
  if (!is_running()) co_await wait_until(member, std::move(is_running), std::stop_token());
}

Task<> MemoryGrants::checkpoint(SandboxId id) {
  const std::shared_ptr<Member> member = members_.at(id);
  while (member->is_changing && !member->lease.expired()) co_await member->changed.wait();
  const bool is_running = member->state == State::whole || member->state == State::watched;
  if (member->lease.expired() || !is_running) co_return;
  member->booked.reset();
  member->is_checkpointing = true;
  change(member, save(member, /*only_if_idle=*/false));
  while (member->is_checkpointing) co_await member->changed.wait();
}

Task<> MemoryGrants::wake(SandboxId id, std::stop_token stop) {
  const std::shared_ptr<Member> member = members_.at(id);
  std::function<bool()> is_awake = [&member] {
    return member->state != State::checkpointed && !member->is_checkpointing;
  };
  if (is_awake()) co_return;
  if (member->waiting_wakes++ == 0) member->last_turn = clock_.now();
  const AtExit stop_waiting([&member] { --member->waiting_wakes; });
  review();
  co_await wait_until(member, std::move(is_awake), std::move(stop));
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
    if (!member->is_changing && has_needless_margin(*member)) change(member, watch(member, /*has_small_margin=*/true));
    const bool is_waiting =
        member->booked || member->waiting_calls + member->waiting_wakes > 0 || member->state == State::stalled;
    is_short_ = is_short_ || (is_waiting && !member->is_changing);
  }

  next_review_.forget_requests();
  // A new sandbox is refused by what the others last held, so that is kept up to date for as long as it might be.
  const bool may_refuse_sandboxes = !has_room_for(host.host_bytes) && std::ranges::any_of(line, [](const auto& each) {
    return each->monitor != nullptr;
  });
  if (!is_short_ && !may_refuse_sandboxes) return;
  next_review_.ring_by(clock_.now() + (is_short_ ? kReviewGap : kMeasurementGap));
  measure_if_due(line);
}

void MemoryGrants::measure_if_due(const std::vector<std::shared_ptr<Member>>& line) {
  if (clock_.now() < next_measurement_) return;
  next_measurement_ = clock_.now() + kMeasurementGap;
  for (const auto& member : line) {
    // A watched sandbox reports its growth, and one that holds little has little to free.
    const bool is_small = member->state == State::watched && member->held_bytes < margin_bytes(member->limit_bytes) / 2;
    if (member->monitor && !member->is_measuring && !is_small && member->state != State::checkpointed)
      spawn(executor_, measure(member));
  }
}

void MemoryGrants::note_growth(Member& member) const {
  if (member.state != State::watched) return;
  member.held_bytes += claim_of(member).own_margin_bytes() / 2;
  member.state = State::stalled;
  member.last_turn = clock_.now();
}

void MemoryGrants::give_order(const std::shared_ptr<Member>& member, MemoryOrder order) {
  if (member->is_changing) return;  // The next review comes when the change is over.
  switch (order) {
    case MemoryOrder::none:
      break;
    case MemoryOrder::shrink:
      member->state = State::shrinking;
      change(member, watch(member, gets_small_margin(*member)));
      break;
    case MemoryOrder::start_watched:
      ++member->watched_starts;
      member->changed.notify();
      break;
    case MemoryOrder::extend_margin:
      // Until the sandbox is frozen, what it holds is only a guess.
      if (member->is_frozen || member->state == State::checkpointed) member->booked = order;
      break;
    case MemoryOrder::reserve_whole:
      member->booked = order;
      break;
    case MemoryOrder::checkpoint:
      member->is_checkpointing = true;
      change(member, save(member, /*only_if_idle=*/true));
      break;
  }
}

void MemoryGrants::update_book() { site_.set_long_lived_bytes(reserved_bytes()); }

}  // namespace sandfleet
