#include "scheduler/sites/cloud/reaper.hpp"

#include <spdlog/spdlog.h>

#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Kind = ProviderError::Kind;
using Phase = CloudSandbox::Phase;

constexpr int kAttemptsBeforeWarning = 6;
constexpr Duration kLongestStray = std::chrono::days(31);

Duration next_pause(Duration pause, bool is_shutting_down) {
  return std::min<Duration>(2 * pause, is_shutting_down ? 1s : 10s);
}

// A sandbox whose creation was not answered would be listed until then, if it had been made.
Instant earliest_expiry(const CloudSandbox& sandbox) { return sandbox.paid_until - Provider::kCreateDeadline; }

// The latest that a sandbox can have lasted. Once the provider shows the sandbox as ending, the time moves no further.
struct LatestEnd {
  Instant at;
  bool is_ending = false;

  void extend(Instant now) { at = unless_ending(now); }
  [[nodiscard]] Instant unless_ending(Instant later) const { return is_ending ? at : later; }
};

}  // namespace

Reaper::Reaper(Executor executor, Clock& clock, Provider& provider, CloudBook& book, Duration sweep_every,
               const std::vector<LeftRunning>& left_running)
    : executor_(std::move(executor)), clock_(clock), provider_(provider), book_(book) {
  for (const LeftRunning& left : left_running) {
    if (left.backend == book.price().name) unaccounted_.insert(book.resume(left).row.id);
  }
  spawn(executor_, keep_sweeping(sweep_every));
}

Task<> Reaper::end(SandboxId id, const char* reason) {
  CloudSandbox& sandbox = book_.all().at(id);
  sandbox.is_ending = true;
  if (sandbox.phase == Phase::unordered) co_return book_.close(id, "never_created", sandbox.began);
  const DelayedStop grace = this->grace();
  bool has_looked = true;
  if (sandbox.phase == Phase::ordered) has_looked = co_await look_for(sandbox, grace.token());
  if (!has_looked) unaccounted_.insert(id);
  if (!has_looked) co_return;
  if (sandbox.phase == Phase::ordered) co_return close_unseen(id);
  const std::optional<Instant> ended = co_await remove(sandbox, grace.token());
  if (ended) co_return book_.close(id, reason, *ended);
  spdlog::warn("leaving {} on {} to its expiry, or to the next start", sandbox.row.provider_id, book_.price().name);
}

// Looks for a sandbox whose creation was not answered. Gives false if the provider cannot be asked. Should the sandbox
// appear only later, a sweep finds it.
Task<bool> Reaper::look_for(CloudSandbox& sandbox, std::stop_token stop) {
  for (Duration pause{}; pause <= 2s && sandbox.phase == Phase::ordered; pause += 1s) {
    co_await sleep(clock_, pause, stop);
    try {
      const std::vector<Instance> all = co_await provider_.list(stop);
      const auto found = std::ranges::find(all, sandbox.row.id, &Instance::sandbox);
      if (found != all.end()) book_.learn(sandbox, *found, sandbox.began, clock_.now());
    } catch (const ProviderError&) {
      co_return false;
    }
  }
  co_return true;
}

// Deletes the sandbox and waits until the provider confirms that. Gives the time of the end, or nothing if the daemon
// is stopping and cannot wait.
Task<std::optional<Instant>> Reaper::remove(CloudSandbox& sandbox, std::stop_token stop) {
  LatestEnd ended{.at = clock_.now()};
  bool was_ordered = false;
  Duration pause = 100ms;
  for (int attempt = 1; !stop.stop_requested(); ++attempt) {
    Duration least_pause{};
    bool may_have_lasted = true;
    bool has_failed = false;
    try {
      co_await provider_.remove(sandbox.row.provider_id, stop);
      was_ordered = true;
    } catch (const ProviderError& error) {
      // Unless it is gone by our order, it may have lasted until just now.
      may_have_lasted = error.kind() != Kind::gone || !was_ordered;
      has_failed = error.kind() != Kind::gone && !was_ordered;
      least_pause = error.retry_after();
    }
    if (may_have_lasted) ended.extend(clock_.now());
    try {
      const std::optional<Instance> found = co_await provider_.find(sandbox.row.provider_id, stop);
      if (has_failed) ended.extend(clock_.now());  // It may have expired during this call.
      if (!found) co_return ended.at;
      ended.is_ending = found->is_ending;
      ended.extend(clock_.now());
      if (clock_.now() + pause > sandbox.paid_until) book_.correct_expiry(sandbox, clock_.now() + (2 * pause));
    } catch (const ProviderError&) {
      if (clock_.now() >= sandbox.paid_until) co_return ended.unless_ending(sandbox.paid_until);
    }
    if (attempt == kAttemptsBeforeWarning) {
      spdlog::warn("{} has not confirmed the end of {}: still trying", book_.price().name, sandbox.row.provider_id);
    }
    const std::stop_token wake = shutdown_.stop_requested() ? stop : shutdown_.get_token();
    co_await sleep(clock_, std::max(pause, least_pause), wake);
    pause = next_pause(pause, shutdown_.stop_requested());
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
  while (!shutdown_.stop_requested()) {
    const bool has_listed = co_await sweep();
    const Duration pause = has_listed ? every : std::min<Duration>(every, 5s);
    co_await sleep(clock_, pause, shutdown_.get_token());
  }
  is_sweeping_ = false;
  changed_.notify();
}

Task<bool> Reaper::sweep() {
  const DelayedStop grace = this->grace();
  const std::set<SandboxId> looked_for = unaccounted_;
  bool has_listed = false;
  try {
    std::vector<Instance> all = co_await provider_.list(grace.token());
    for (Instance& listed : all) co_await examine(std::move(listed), grace.token());
    // A list may lag, so its silence confirms no end.
    for (const SandboxId id : looked_for) {
      if (!unaccounted_.contains(id) || book_.at(id).phase != Phase::known) continue;
      std::optional<Instance> found = co_await provider_.find(book_.at(id).row.provider_id, grace.token());
      if (found) found->sandbox = id;
      if (found) co_await examine(std::move(*found), grace.token());
    }
    has_listed = true;
    last_failure_.clear();
  } catch (const ProviderError& error) {
    if (std::exchange(last_failure_, error.what()) != error.what())
      spdlog::warn("cannot look for stray sandboxes: {}", error.what());
  }
  is_reachable_ = has_listed;
  for (const SandboxId id : looked_for) {
    if (unaccounted_.contains(id) && close_left(id, has_listed)) unaccounted_.erase(id);
  }
  co_return has_listed;
}

Task<> Reaper::examine(Instance listed, std::stop_token stop) {
  const auto is_it = [&listed](const CloudSandbox& sandbox) {
    return sandbox.phase == Phase::known ? sandbox.row.provider_id == listed.id : sandbox.row.id == listed.sandbox;
  };
  CloudSandbox* labelled = book_.find(listed.sandbox);
  if (labelled != nullptr && is_it(*labelled)) {
    if (unaccounted_.erase(listed.sandbox) == 0) co_return;
    // This ledger is a copy, and the original's daemon has the sandbox and its later cost.
    if (listed.is_anothers) co_return book_.close(listed.sandbox, "daemon_killed", labelled->reserved_from);
    if (labelled->phase != Phase::known) book_.learn(*labelled, listed, labelled->reserved_from, clock_.now());
    book_.correct_expiry(*labelled, std::max(labelled->paid_until, clock_.now() + Provider::kCallDeadline));
    co_return begin_removal(listed.sandbox, "daemon_killed");
  }
  if (std::ranges::any_of(book_.all(), [&](const auto& entry) { return is_it(entry.second); })) co_return;

  // A list may lag behind the end of a sandbox whose row is closed.
  const std::optional<Instance> stray = co_await provider_.find(listed.id, stop);
  if (!stray) co_return;
  spdlog::warn("removing {} from {}: it has this installation's label, and is not the daemon's", listed.id,
               book_.price().name);
  const Template spec{.name = listed.template_name.empty() ? "unknown" : listed.template_name,
                      .backend = book_.price().name};
  CloudSandbox& sandbox =
      book_.open(spec, provider_.likely_size(spec), Provider::kCallDeadline, SandboxState::stopping);
  sandbox.is_ending = true;
  const Instant now = clock_.now();
  const Duration age = stray->started ? clock_.wall_time() - *stray->started : Duration(0);
  const bool is_start_credible = age > std::chrono::milliseconds(1) && age < kLongestStray;
  book_.learn(sandbox, *stray, is_start_credible ? now - kLongestStray : now, now);
  begin_removal(sandbox.row.id, "stray");
}

// Neither cloud says when a sandbox ended, so what is unknown is taken at the most that it can have been.
bool Reaper::close_left(SandboxId id, bool is_known_absent) {
  const CloudSandbox& sandbox = book_.at(id);
  if (clock_.now() < sandbox.paid_until && !is_known_absent) return false;
  if (sandbox.phase == Phase::known) {
    book_.close(id, "daemon_killed", clock_.now());
  } else {
    close_unseen(id);
  }
  return true;
}

void Reaper::close_unseen(SandboxId id) {
  if (clock_.now() < earliest_expiry(book_.at(id))) return book_.close_unseen(id);
  book_.close(id, "lost", clock_.now());
}

Task<> Reaper::finish() {
  begin_shutdown();
  while (is_sweeping_) co_await changed_.wait();
  co_await sweep();
  while (removals_ > 0) co_await changed_.wait();
}

}  // namespace sandfleet
