#include "services/sandboxes/long_lived_sandbox.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <cassert>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/log.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostPathBytes = 4095;
constexpr Duration kPauseRetry = std::chrono::seconds(10);

Template with_real_work_folder(const Lease& lease) {
  Template spec = lease.spec();
  if (auto moved = lease.sandbox().moved_folders()) spec.work_folder = std::move(moved->work);
  return spec;
}

}  // namespace

LongLivedSandbox::LongLivedSandbox(Executor executor, Clock& clock, LongLivedLease lease, SandboxIdentity identity,
                                   SandboxOptions options, const LeaseSettings& settings, std::function<void()> on_end)
    : executor_(std::move(executor)),
      clock_(clock),
      lease_(std::make_shared<Lease>(std::move(lease.lease))),
      slot_(std::move(lease.slot)),
      memory_grants_(lease_->site_state().memory_grants()),
      identity_(std::move(identity)),
      options_(std::move(options)),
      spec_(with_real_work_folder(*lease_)),
      on_end_(std::move(on_end)),
      longest_idle_(settings.longest_idle),
      began_(clock.now()),
      last_moment_(std::min(began_ + settings.longest_life, lease_->latest_end())),
      alarm_(clock.make_alarm([this] { check_time(); })),
      commands_(*this),
      contexts_(*this),
      watches_(*this) {
  if (auto moved = lease_->sandbox().moved_folders()) payload_folder_ = std::move(moved->payload);
}

// A sandbox is destroyed without having ended only when the daemon unwinds from a fault.
LongLivedSandbox::~LongLivedSandbox() {
  if (lease_) lease_->sandbox().on_lost({});
}

void LongLivedSandbox::begin() {
  if (memory_grants_ != nullptr) {
    memory_grants_->add(lease_, options_.payer.tenant,
                        [weak = weak_from_this()](bool is_stalled) { return set_stalled(weak.lock(), is_stalled); });
  }
  lease_->sandbox().on_lost([this] {
    is_lost_ = true;
    alarm_->set({});
  });
  set_time_to_live(options_.time_to_live);
}

std::shared_ptr<Lease> LongLivedSandbox::live_lease() const {
  if (!lease_) throw Refused(RefusalCode::sandbox_lost, "the sandbox has ended");
  return lease_;
}

std::vector<Denial> LongLivedSandbox::denials(DenialMark since) const {
  return lease_ ? lease_->denials(since) : std::vector<Denial>();
}

Refusal LongLivedSandbox::with_cause(Refusal refusal) const {
  if (refusal.code == RefusalCode::sandbox_lost && ending_) refusal.detail += ": " + explain(*ending_);
  return refusal;
}

Task<LongLivedSandbox::InUse> LongLivedSandbox::begin_use(std::stop_token stop) {
  const std::shared_ptr<LongLivedSandbox> self = shared_from_this();
  if (is_paused_ && !options_.resumes_on_use)
    throw Refused(RefusalCode::sandbox_paused, fmt::format("the sandbox {} is paused", identity_.id));
  if (is_paused_) {
    // No reply will tell the client a new expiry, so a deletion must not come before the one that it was last told.
    const Duration promised = options_.pauses_on_expiry ? Duration(0) : end_of_pause() - clock_.now();
    co_await resume(std::max(options_.time_to_live, promised));
  }
  if (memory_grants_ != nullptr) co_await memory_grants_->await_unstalled(lease_->id());
  throw_if_cancelled(stop);  // The caller's key may have been revoked meanwhile.
  ++uses_;
  co_return InUse(this, [self](LongLivedSandbox* /*same*/) {
    --self->uses_;
    self->last_used_ = self->clock_.now();
    if (self->ends_when_unused_) self->alarm_->set({});
  });
}

WallTime LongLivedSandbox::expires() const {
  return identity_.started + ((is_paused_ ? end_of_pause() : expires_) - began_);
}

// When the sandbox is deleted if it stays paused.
Instant LongLivedSandbox::end_of_pause() const {
  if (options_.pauses_on_expiry) return last_moment_;
  const Instant idle_since = uses_ > 0 ? clock_.now() : last_used_;
  return std::clamp(idle_since + longest_idle_, expires_, last_moment_);
}

void LongLivedSandbox::set_time_to_live(Duration time) {
  last_used_ = clock_.now();
  expires_ = std::min(last_moment_, last_used_ + time);
  alarm_->set(is_lost_ || ends_when_unused_ ? Instant() : expires_);
}

// Runs when the alarm rings. Pausing only moves the deadline later, so it does not set the alarm: this does, on finding
// that it has rung early.
void LongLivedSandbox::check_time() {
  if (ending_) return;
  if (is_lost_ && lease_->sandbox().was_killed_for_disk()) return end(EndReason::disk);
  if (is_lost_) return end(lease_->is_out_of_budget() ? EndReason::budget : EndReason::lost);
  if (ends_when_unused_ && uses_ == 0) return end(EndReason::shutdown);
  const Instant now = clock_.now();
  if (now >= last_moment_) return end(EndReason::max_life);
  const Instant deadline = is_paused_ ? end_of_pause() : expires_;
  if (now < deadline) return alarm_->set(deadline);
  if (!options_.pauses_on_expiry) return end(is_paused_ ? EndReason::idle : EndReason::expired);
  alarm_->set(std::min(last_moment_, now + kPauseRetry));
  spawn(executor_, pause_on_expiry(shared_from_this()));
}

// The client wants its work kept, so after a failed pause the sandbox runs on until the next try.
Task<> LongLivedSandbox::pause_on_expiry(std::shared_ptr<LongLivedSandbox> self) {
  try {
    co_await self->pause();
  } catch (const Refused& refused) {
    if (!self->ending_) spdlog::warn("sandbox {} has expired, and runs on: {}", self->identity_.id, refused.what());
  }
}

Task<bool> LongLivedSandbox::pause() {
  last_used_ = clock_.now();
  return set_paused(true);
}

Task<bool> LongLivedSandbox::resume(Duration time_to_live) {
  const bool has_changed = co_await set_paused(false);
  set_time_to_live(std::max(time_to_live, expires_ - clock_.now()));
  co_return has_changed;
}

Task<> LongLivedSandbox::check_that_it_can_pause() {
  try {
    co_await set_paused(true);
    co_await set_paused(false);
  } catch (const Refused&) {
    end(EndReason::deleted);
    throw;
  }
  set_time_to_live(options_.time_to_live);
}

// The sandbox is frozen while it is paused or stalled, so a change of one touches the freezer only if the other is off.
Task<bool> LongLivedSandbox::set_paused(bool is_paused) {
  while (is_freezer_busy_) co_await freezer_free_.wait();
  const std::shared_ptr<Lease> lease = live_lease();
  if (is_paused == is_paused_) co_return false;
  is_freezer_busy_ = true;
  std::optional<Refusal> failure;
  try {
    if (!is_stalled_) co_await lease->sandbox().set_frozen(is_paused);
    is_paused_ = is_paused;
    timeouts_stopped_ = is_stalled_ || is_paused_ ? stop_timeouts() : nullptr;
    lease->record_paused(is_paused);
  } catch (const Refused& refused) {
    failure = refused.refusal();
  }
  if (failure) co_await lease->sandbox().set_frozen(false);  // Some of its processes may have stopped.
  is_freezer_busy_ = false;
  freezer_free_.notify();
  if (failure) throw Refused(*failure);
  co_return true;
}

// Called by MemoryGrants. `self` is null if the sandbox is gone.
Task<> LongLivedSandbox::set_stalled(std::shared_ptr<LongLivedSandbox> self, bool is_stalled) {
  if (!self) co_return;
  while (self->is_freezer_busy_) co_await self->freezer_free_.wait();
  const std::shared_ptr<Lease> lease = self->lease_;
  if (!lease) co_return;
  self->is_freezer_busy_ = true;
  self->is_stalled_ = is_stalled;
  self->timeouts_stopped_ = is_stalled || self->is_paused_ ? self->stop_timeouts() : nullptr;
  try {
    if (!self->is_paused_) co_await lease->sandbox().set_frozen(is_stalled);
  } catch (const Refused& refused) {
    spdlog::warn("a sandbox that waits for memory has not stopped yet: {}", refused.what());
  }
  self->is_freezer_busy_ = false;
  self->freezer_free_.notify();
}

void LongLivedSandbox::end(EndReason reason) {
  assert(ending_.has_value() == (lease_ == nullptr) && "a sandbox has its lease for exactly as long as it lives");
  if (ending_) return;
  ending_ = Ending{reason, clock_.wall_time()};
  if (reason != EndReason::deleted) {
    log_event(reason == EndReason::lost ? spdlog::level::warn : spdlog::level::info, "sandbox ended",
              {{"id", identity_.id},
               {"end_reason", name_of(reason)},
               {"tenant", options_.payer.tenant},
               {"template", spec_.name},
               {"backend", spec_.backend},
               {"ledger_id", lease_->id()}});
  }
  if (memory_grants_ != nullptr) std::exchange(memory_grants_, nullptr)->remove(lease_->id());
  final_cost_usd_ = lease_->cost_usd();
  lease_->set_end_reason(name_of(reason));
  lease_->sandbox().on_lost({});
  lease_->sandbox().kill();
  lease_.reset();
  slot_.reset();
  watches_.clear();
  std::exchange(on_end_, {})();
}

void LongLivedSandbox::end_when_unused() {
  ends_when_unused_ = true;
  alarm_->set({});
}

std::string LongLivedSandbox::absolute(std::string_view path) const {
  if (path.size() > kMostPathBytes || path.find('\0') != std::string_view::npos)
    throw Refused(RefusalCode::invalid_field, fmt::format("a path has at most {} bytes, and no NUL", kMostPathBytes));
  const bool is_from_home = path == "~" || path.starts_with("~/");
  const std::string joined = is_from_home ? spec_.work_folder + std::string(path.substr(1))
                                          : (std::filesystem::path(spec_.work_folder) / path).string();
  std::string normal = std::filesystem::path(joined).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string LongLivedSandbox::removable(std::string_view path) const {
  std::string whole = absolute(path);
  if (whole != "/" && !(spec_.work_folder + '/').starts_with(whole + '/')) return whole;
  throw Refused(RefusalCode::permission_denied, whole + ": the work folder cannot be removed");
}

Task<CallReservation> LongLivedSandbox::reserve_for_call(std::stop_token stop) const {
  if (memory_grants_ == nullptr) co_return nullptr;
  co_return co_await memory_grants_->reserve_for_call(lease_->id(), std::move(stop));
}

std::unique_ptr<Process> LongLivedSandbox::start_process(const ProcessSpec& process) const {
  return live_lease()->sandbox().start(process);
}

Task<bool> LongLivedSandbox::ran_out_of_memory() {
  const std::shared_ptr<Lease> lease = lease_;
  if (!lease) co_return false;
  const int kills = co_await lease->sandbox().out_of_memory_kills(/*is_suspected=*/true);
  if (kills <= reported_memory_kills_) co_return false;
  ++reported_memory_kills_;  // Only one is taken, as another command may have been killed too and have yet to ask.
  co_return true;
}

}  // namespace sandfleet
