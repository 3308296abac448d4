#include "scheduler/cloud/reaper.hpp"

#include <spdlog/spdlog.h>

#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;
using Phase = Rental::Phase;

constexpr int kAttemptsInAHurry = 4;
constexpr int kAttemptsBeforeWarning = 6;

}  // namespace

Reaper::Reaper(Executor executor, Clock& clock, Provider& provider, Rentals& rentals, Duration sweep_every,
               const std::vector<LeftRunning>& left_running)
    : executor_(std::move(executor)), clock_(clock), provider_(provider), rentals_(rentals) {
  for (const LeftRunning& left : left_running) {
    if (left.backend == rentals.price().name) left_[rentals.resume(left).row.id] = left.was_stopping;
  }
  spawn(executor_, keep_sweeping(sweep_every));
}

Task<> Reaper::end(SandboxId id, const char* reason) {
  Rental& rental = rentals_.all().at(id);
  rental.is_ending = true;
  if (rental.phase == Phase::unordered) co_return rentals_.close(id, "never_created", rental.began);
  if (rental.phase == Phase::ordered) co_await look_for(rental);
  if (rental.phase == Phase::ordered) co_return rentals_.close_unseen(id);
  const std::optional<Instant> ended = co_await remove(rental);
  if (ended) co_return rentals_.close(id, reason, *ended);
  spdlog::warn("leaving {} on {} to its expiry, or to the next start", rental.row.provider_id, rentals_.price().name);
}

// The reply to its creation was lost. If it appears later still, a sweep finds it.
Task<> Reaper::look_for(Rental& rental) {
  for (Duration pause{}; pause <= 2s && rental.phase == Phase::ordered; pause += 1s) {
    co_await sleep(clock_, pause);
    try {
      const std::vector<Instance> all = co_await provider_.list();
      const auto found = std::ranges::find(all, rental.row.id, &Instance::sandbox);
      if (found != all.end()) rentals_.describe(rental, *found, rental.began, clock_.now());
    } catch (const ProviderError&) {
      co_return;
    }
  }
}

// Gives the time of its end, or nothing if the daemon cannot wait for that.
Task<std::optional<Instant>> Reaper::remove(Rental& rental) {
  Instant ended = clock_.now();
  bool was_accepted = false;
  int hurried_attempts = 0;
  Duration pause = 100ms;
  for (int attempt = 1; hurried_attempts < kAttemptsInAHurry; ++attempt) {
    Duration least_pause{};
    try {
      co_await provider_.remove(rental.row.provider_id);
      ended = clock_.now();
      was_accepted = true;
    } catch (const ProviderError& error) {
      if (error.kind() == Kind::gone) co_return ended;
      if (!was_accepted) ended = clock_.now();
      least_pause = error.retry_after();
    }
    try {
      const std::optional<Instance> still_there = co_await provider_.find(rental.row.provider_id);
      if (!still_there) co_return ended;
      if (clock_.now() + pause > rental.paid_until) rentals_.correct_expiry(rental, clock_.now() + (2 * pause));
    } catch (const ProviderError&) {
      if (clock_.now() >= rental.paid_until) co_return rental.paid_until;
    }
    if (attempt == kAttemptsBeforeWarning) {
      spdlog::warn("{} has not confirmed the end of {}: still trying", rentals_.price().name, rental.row.provider_id);
    }
    if (hurry_.stop_requested()) {
      co_await sleep(clock_, 100ms * ++hurried_attempts);
    } else {
      co_await sleep(clock_, std::max(pause, least_pause), hurry_.get_token());
    }
    pause = std::min<Duration>(2 * pause, 10s);
  }
  co_return std::nullopt;
}

void Reaper::begin_removal(SandboxId id, const char* reason) {
  ++removals_;
  spawn(executor_, remove_stray(id, reason));
}

Task<> Reaper::remove_stray(SandboxId id, const char* reason) {
  co_await end(id, reason);
  --removals_;
  changed_.notify();
}

Task<> Reaper::keep_sweeping(Duration every) {
  while (!hurry_.stop_requested()) {
    const bool has_listed = co_await sweep();
    const Duration pause = has_listed || left_.empty() ? every : std::min<Duration>(every, 5s);
    co_await sleep(clock_, pause, hurry_.get_token());
  }
  is_sweeping_ = false;
  changed_.notify();
}

Task<bool> Reaper::sweep() {
  bool has_listed = false;
  try {
    std::vector<Instance> all = co_await provider_.list();
    for (Instance& listed : all) co_await examine(std::move(listed));
    has_listed = true;
    last_failure_.clear();
  } catch (const ProviderError& error) {
    if (std::exchange(last_failure_, error.what()) != error.what())
      spdlog::warn("cannot look for stray sandboxes: {}", error.what());
  }
  close_left(has_listed);
  co_return has_listed;
}

Task<> Reaper::examine(Instance listed) {
  const auto is_it = [&listed](const Rental& rental) {
    return rental.phase == Phase::known ? rental.row.provider_id == listed.id : rental.row.id == listed.sandbox;
  };
  Rental* labelled = rentals_.find(listed.sandbox);
  if (labelled != nullptr && is_it(*labelled)) {
    if (left_.erase(listed.sandbox) == 0) co_return;
    if (labelled->phase != Phase::known) rentals_.describe(*labelled, listed, labelled->reserved_from, clock_.now());
    rentals_.correct_expiry(*labelled, std::max(labelled->paid_until, clock_.now() + Provider::kCallDeadline));
    co_return begin_removal(listed.sandbox, "daemon_killed");
  }
  if (std::ranges::any_of(rentals_.all(), [&](const auto& entry) { return is_it(entry.second); })) co_return;

  // A list may lag behind the end of a sandbox whose books are closed.
  const std::optional<Instance> stray = co_await provider_.find(listed.id);
  if (!stray) co_return;
  spdlog::warn("removing {} from {}: it has this installation's label, and is not the daemon's", listed.id,
               rentals_.price().name);
  const Template spec{.name = listed.template_name.empty() ? "unknown" : listed.template_name,
                      .backend = rentals_.price().name};
  Rental& rental = rentals_.open(spec, provider_.likely_size(spec), Provider::kCallDeadline, SandboxState::stopping);
  rental.is_ending = true;
  const Instant now = clock_.now();
  rentals_.describe(rental, *stray, stray->started ? now - std::chrono::days(366) : now, now);
  begin_removal(rental.row.id, "stray");
}

// Neither cloud says when a sandbox ended, so what is unknown is taken at the most that it can have been.
void Reaper::close_left(bool is_known_absent) {
  const Instant now = clock_.now();
  std::erase_if(left_, [&](const auto& entry) {
    const auto [id, was_stopping] = entry;
    const Rental& rental = rentals_.at(id);
    const bool has_expired = now >= rental.paid_until;
    if (!has_expired && !is_known_absent) return false;
    if (!has_expired && rental.phase != Phase::known) {
      rentals_.close_unseen(id);
    } else {
      rentals_.close(id, "daemon_killed", was_stopping && !has_expired ? rental.reserved_from : now);
    }
    return true;
  });
}

Task<> Reaper::finish() {
  hurry();
  while (is_sweeping_) co_await changed_.wait();
  co_await sweep();
  while (removals_ > 0) co_await changed_.wait();
}

}  // namespace sandfleet
