#include "services/sandboxes/long_lived_sandbox.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "core/paths.hpp"
#include "core/timestamp.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/volume_store.hpp"

namespace sandfleet {
namespace {

using Pause = Lifetime::Pause;

constexpr std::size_t kMostPathBytes = 4095;
constexpr Duration kPauseRetry = std::chrono::seconds(10);

std::string describe_saved(WallTime lost) {
  return fmt::format("its processes were lost at {}, and its files were kept. Resume it to go on", timestamp(lost));
}

}  // namespace

LongLivedSandbox::LongLivedSandbox(SandboxSurroundings with, SandboxRecord record, std::function<void()> on_end)
    : with_(std::move(with)),
      record_(std::move(record)),
      on_end_(std::move(on_end)),
      began_(std::min(with_.clock.to_instant(age_zero()), with_.clock.now() - record_.age)),
      saved_files_(with_.scheduler.saved_files(record_.spec)),
      alarm_(with_.clock.make_alarm([this] { check_time(); })),
      commands_(*this),
      contexts_(*this, record_.contexts) {
  record_.lifetime.last_used = age();
  if (!options().volumes.empty()) mounted_volumes_ = with_.volumes->note_mounted(options().volumes);
}

// A sandbox is destroyed with a lease only when the daemon unwinds from a fault. The next daemon can still have it.
LongLivedSandbox::~LongLivedSandbox() {
  if (!lease_) return;
  lease_->let_go();
  drop_lease();
}

std::shared_ptr<Lease> LongLivedSandbox::live_lease() const {
  if (!lease_) throw Refused(with_cause({RefusalCode::sandbox_lost, "the sandbox has ended"}));
  return lease_;
}

std::vector<Denial> LongLivedSandbox::denials(DenialMark since) const {
  return lease_ ? lease_->denials(since) : std::vector<Denial>();
}

Refusal LongLivedSandbox::with_cause(Refusal refusal) const {
  if (refusal.code != RefusalCode::sandbox_lost) return refusal;
  if (ending_) return {refusal.code, "the sandbox has ended: " + explain(*ending_)};
  if (has_departed_) return refusal_of_departure();
  if (is_saved() && is_checkpointed()) {
    refusal.detail = "the sandbox's worker has ended. Its files and processes were saved, and the next call has them";
  } else if (is_saved() || (is_lost_ && saved_files_ != nullptr)) {
    const WallTime lost = is_saved() ? processes_lost().value_or(WallTime()) : with_.clock.wall_time();
    refusal.detail = "the sandbox is paused: " + describe_saved(lost);
  } else if (was_rolled_back_) {
    refusal.detail = "the sandbox was rolled back during this call";
  }
  return refusal;
}

Duration LongLivedSandbox::program_age() const {
  return program_clock_ ? program_clock_->now() - program_began_ : record_.program_age;
}

void LongLivedSandbox::write_record() {
  if (ending_ || has_departed_) return;
  record_.age = age();
  record_.program_age = program_age();
  record_.contexts = contexts_.records();
  with_.records.put(record_);
}

Task<> LongLivedSandbox::commit() const {
  if (has_departed_) std::ignore = live_lease();  // The record takes no more changes.
  return with_.records.commit();
}

void LongLivedSandbox::follow_clock_step() {
  const Duration step = with_.clock.wall_time() - age() - age_zero();
  if (std::chrono::abs(step) < std::chrono::seconds(1)) return;
  record_.clock_steps += step;
  write_record();
}

void LongLivedSandbox::excuse_late_resume() {
  const Duration before = record_.lifetime.kept_until;
  record_.lifetime.excuse_late_resume(age());
  if (ending_ || record_.lifetime.kept_until == before) return;
  write_record();
  set_alarm();
}

void LongLivedSandbox::add_token_key(const std::string& key_id) {
  if (record_.token_keys.insert(key_id).second) write_record();
}

Task<LongLivedSandbox::InUse> LongLivedSandbox::begin_use(std::stop_token stop) {
  const InUse use = mark_in_use();
  if (is_lost_) note_loss();
  if (is_changing_) co_await await_change();
  if (ending_ || has_departed_) std::ignore = live_lease();
  const std::optional<WallTime> lost_before = processes_lost();
  if (is_only_idle() || (is_paused() && options().resumes_on_use)) {
    co_await resume_on_use(stop);
  } else if (is_paused()) {
    const std::string more =
        is_saved() && !is_checkpointed() ? ": " + describe_saved(processes_lost().value_or(WallTime())) : "";
    throw Refused(RefusalCode::sandbox_paused, fmt::format("the sandbox {} is paused{}", identity().id, more));
  }
  if (memory_grants_ != nullptr || is_checkpointed()) co_await wake(stop);
  if (processes_lost() != lost_before && !options().resumes_on_use) {
    throw Refused(RefusalCode::sandbox_lost,
                  "the sandbox's processes could not be restored, so this call did not start. Its files were kept, and "
                  "it takes the next call");
  }
  if (memory_grants_ != nullptr) co_await memory_grants_->await_unstalled(lease_->id());
  if (is_adopting_) co_await await_adoption(stop);
  throw_if_cancelled(stop);  // The caller's key may have been revoked meanwhile.
  co_return use;
}

LongLivedSandbox::InUse LongLivedSandbox::mark_in_use() {
  ++uses_;
  return {this, [self = shared_from_this()](LongLivedSandbox* /*same*/) {
            --self->uses_;
            self->record_.lifetime.last_used = self->age();
          }};
}

void LongLivedSandbox::set_time_to_live(Duration time) {
  record_.lifetime.kept_until = {};
  record_.lifetime.set_time_to_live(age(), time);
  write_record();
  set_alarm();
}

void LongLivedSandbox::set_alarm() { alarm_->set(is_lost_ ? Instant() : began_ + record_.lifetime.next().at); }

// Runs when the alarm rings. A use only moves the deadline later, so it does not set the alarm: this does, on finding
// that it has rung early.
void LongLivedSandbox::check_time() {
  using Step = Lifetime::Step;
  if (ending_ || has_departed_) return;
  if (is_lost_) return note_loss();
  Lifetime& lifetime = record_.lifetime;
  if (uses_ > 0) lifetime.last_used = age();
  const auto [step, at] = lifetime.next();
  if (age() < at) return set_alarm();
  if (step == Step::end_at_max_life || life_left() < Duration(0)) return end(EndReason::max_life);
  if (step == Step::end_as_expired) return end(EndReason::expired);
  if (step == Step::end_as_idle) return end(EndReason::idle);
  alarm_->set(with_.clock.now() + std::min(kPauseRetry, life_left() + Duration(1)));
  spawn(with_.executor, pause_unasked(shared_from_this(), step == Step::pause ? Pause::held : Pause::idle));
}

// The client wants its work kept, so after a failed pause the sandbox runs on until the next try.
Task<> LongLivedSandbox::pause_unasked(std::shared_ptr<LongLivedSandbox> self, Pause pause) {
  try {
    const bool drops_memory = pause == Pause::held && self->options().pauses_without_memory;
    Task<bool> pausing = drops_memory ? self->set_paused(pause) : self->checkpoint_and_pause(pause);
    const bool has_paused = co_await std::move(pausing);
    // An extension was acknowledged during the freeze. Until the thaw the pause counts as idle, which refuses no call.
    if (has_paused && pause == Pause::held && self->record_.lifetime.expires > self->age()) {
      self->record_.lifetime.pause = Pause::idle;
      self->write_record();
      co_await self->set_paused(Pause::none);
      co_await self->wake(std::stop_token());
    } else if (drops_memory) {
      co_await self->end_processes_if_paused();
    }
  } catch (const Refused& refused) {
    if (self->lease_) spdlog::warn("sandbox {} is due to pause, and runs on: {}", self->identity().id, refused.what());
    if (pause == Pause::idle) self->record_.lifetime.last_used = self->age();
  }
  if (pause == Pause::idle) self->set_alarm();
}

// The checkpoint comes first, because a frozen sandbox can have none.
Task<bool> LongLivedSandbox::checkpoint_and_pause(Pause pause) {
  if (pause == Pause::held) ports_.close_all();
  if (pause == Pause::held || uses_ == 0) co_await try_checkpoint();
  const bool has_changed = co_await set_paused(pause);
  if (!is_paused()) co_await wake(std::stop_token());  // A call has begun meanwhile.
  co_return has_changed;
}

Task<bool> LongLivedSandbox::pause() {
  const bool has_changed = co_await checkpoint_and_pause(Pause::held);
  co_await commit();
  co_return has_changed;
}

Task<bool> LongLivedSandbox::resume(Duration time_to_live, std::stop_token stop) {
  if (is_lost_) note_loss();
  const bool has_changed = co_await set_paused(Pause::none, stop);
  set_time_to_live(std::max(time_to_live, record_.lifetime.expires - age()));
  co_await wake(std::move(stop));
  co_await commit();
  co_return has_changed;
}

// No reply will tell the client a new expiry, so a deletion must not come before the one that it was last told.
Task<> LongLivedSandbox::resume_on_use(std::stop_token stop) {
  Lifetime& lifetime = record_.lifetime;
  const Duration time_to_live = is_only_idle() ? Duration(0) : options().time_to_live;
  if (!is_only_idle()) lifetime.kept_until = lifetime.next().at;
  co_await set_paused(Pause::none, std::move(stop));
  lifetime.set_time_to_live(age(), std::max(time_to_live, lifetime.expires - age()));
  write_record();
  set_alarm();
  co_await commit();
}

Task<> LongLivedSandbox::check_that_it_can_pause() {
  try {
    if (options().pauses_without_memory) check_can_be_saved();
    const std::shared_ptr<void> turn = co_await await_turn_to_change();
    co_await set_frozen(true);
    co_await set_frozen(false);
  } catch (const Refused&) {
    end(EndReason::deleted);
    throw;
  }
  set_time_to_live(options().time_to_live);
}

// A daemon that stops does not wait: a change may be waiting for a worker that never comes.
Task<> LongLivedSandbox::await_change() {
  while (is_changing_ && !has_departed_) co_await changed_.wait();
}

// The next change waits until the result is dropped.
Task<std::shared_ptr<void>> LongLivedSandbox::await_turn_to_change() {
  co_await await_change();
  is_changing_ = true;
  co_return std::shared_ptr<void>(this, [self = shared_from_this()](void* /*same*/) {
    self->is_changing_ = false;
    self->changed_.notify();
  });
}

Task<bool> LongLivedSandbox::set_paused(Pause pause, std::stop_token stop) {
  const std::shared_ptr<void> turn = co_await await_turn_to_change();
  if (ending_ || has_departed_) std::ignore = live_lease();
  Lifetime& lifetime = record_.lifetime;
  const bool is_pausing = pause != Pause::none;
  if (lifetime.pause == pause || (pause == Pause::idle && (is_paused() || uses_ > 0))) co_return false;
  if (is_pausing != is_paused()) {
    Task<> change = is_saved() ? restore(std::move(stop)) : set_frozen(is_pausing);
    co_await std::move(change);
    live_lease()->record_paused(is_pausing);
  }
  if (is_pausing) {
    lifetime.begin_pause(age(), pause);
    ports_.close_all();
  } else {
    lifetime.end_pause(age());
  }
  log(is_pausing ? "paused" : "resumed");
  hold_timeouts_if_still();
  write_record();
  set_alarm();
  co_return true;
}

void LongLivedSandbox::hold_timeouts_if_still() {
  timeouts_stopped_ = is_stalled_ || is_paused() || is_checkpointed() ? stop_timeouts() : nullptr;
}

// The sandbox is frozen while it is paused or stalled, so a change of one touches the freezer only if the other is off.
Task<> LongLivedSandbox::set_frozen(bool is_frozen) {
  const std::shared_ptr<Lease> lease = live_lease();
  if (is_checkpointed()) co_return;
  std::optional<Refusal> failure;
  try {
    if (!is_stalled_) co_await lease->sandbox().set_frozen(is_frozen);
    if (is_frozen) co_await lease->sandbox().save_files();
  } catch (const Refused& refused) {
    failure = refused.refusal();
  }
  if (!failure) co_return;
  if (!is_stalled_) co_await lease->sandbox().set_frozen(false);  // Some of its processes may have stopped.
  throw Refused(*failure);
}

// Called by MemoryGrants. `self` is null if the lease is over.
Task<> LongLivedSandbox::set_stalled(std::shared_ptr<LongLivedSandbox> self, bool is_stalled) {
  if (!self) co_return;
  const std::shared_ptr<Lease> lease = self->lease_;
  const std::shared_ptr<void> turn = co_await self->await_turn_to_change();
  if (!lease || lease != self->lease_) co_return;
  self->is_stalled_ = is_stalled;
  self->hold_timeouts_if_still();
  try {
    if (!self->is_paused()) co_await lease->sandbox().set_frozen(is_stalled);
  } catch (const Refused& refused) {
    spdlog::warn("a sandbox that waits for memory has not stopped yet: {}", refused.what());
  }
}

std::shared_ptr<Files> LongLivedSandbox::files(const std::string& user, bool has_roots_access) const {
  return live_lease()->sandbox().files({checked_user(user), has_roots_access});
}

std::string LongLivedSandbox::checked_user(const std::string& user) const {
  if (user.size() > 100) throw Refused(RefusalCode::invalid_field, "user: has at most 100 bytes");
  if (spec().writable_root == WritableRoot::yes) return user;
  if (user.empty() || user == "user") return {};
  throw Refused(RefusalCode::unsupported,
                fmt::format("user: {} is not supported in this sandbox, which has only `user`. Other users need a "
                            "template with writable_root, on a worker with root",
                            user));
}

std::string LongLivedSandbox::absolute(std::string_view path) const {
  if (path.size() > kMostPathBytes || path.find('\0') != std::string_view::npos)
    throw Refused(RefusalCode::invalid_field, fmt::format("a path has at most {} bytes, and no NUL", kMostPathBytes));
  const bool is_from_home = path == "~" || path.starts_with("~/");
  const std::string joined = is_from_home ? spec().work_folder + std::string(path.substr(1))
                                          : (std::filesystem::path(spec().work_folder) / path).string();
  return normal_path(joined);
}

std::string LongLivedSandbox::removable(std::string_view path) const {
  std::string whole = absolute(path);
  const auto refuse_if_it_holds = [&whole](const std::string& folder, const std::string& what) {
    if (whole == "/" || is_at_or_below(folder, whole))
      throw Refused(RefusalCode::permission_denied, whole + ": " + what + " cannot be removed");
  };
  refuse_if_it_holds(spec().work_folder, "the work folder");
  for (const Mount& mount : spec().mounts) refuse_if_it_holds(mount.target, "the mount at " + mount.target);
  for (const VolumeMount& mount : options().volumes) refuse_if_it_holds(mount.path, "the volume at " + mount.path);
  return whole;
}

Task<CallReservation> LongLivedSandbox::reserve_for_call(std::stop_token stop) const {
  if (memory_grants_ == nullptr) co_return nullptr;
  co_return co_await memory_grants_->reserve_for_call(lease_->id(), std::move(stop));
}

std::unique_ptr<Process> LongLivedSandbox::start_process(const ProcessSpec& process) const {
  return live_lease()->sandbox().start(process);
}

Task<std::unique_ptr<ByteStream>> LongLivedSandbox::connect(int port, std::stop_token stop) const {
  const std::shared_ptr<Lease> lease = live_lease();
  co_return co_await lease->sandbox().connect(port, std::move(stop));
}

std::string LongLivedSandbox::payload_path(std::string_view usual) const {
  return layout::moved(usual, record_.payload_folder);
}

Task<bool> LongLivedSandbox::ran_out_of_memory() {
  const std::shared_ptr<Lease> lease = lease_;
  if (!lease) co_return false;
  const int kills = co_await lease->sandbox().out_of_memory_kills(/*is_suspected=*/true);
  if (kills <= record_.reported_memory_kills) co_return false;
  // Only one is taken, as another command may have been killed too and have yet to ask.
  ++record_.reported_memory_kills;
  write_record();
  co_return true;
}

}  // namespace sandfleet
