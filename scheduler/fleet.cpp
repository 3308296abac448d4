#include "scheduler/fleet.hpp"

#include <spdlog/spdlog.h>

namespace sandfleet {
namespace {

Task<OrStartFailure<void>> run_prepare_command(Sandbox& sandbox, const Template& spec, std::stop_token stop) {
  constexpr std::size_t kKeptBytes = 1000;
  const std::stop_callback on_stop(stop, [&sandbox] { sandbox.kill(); });
  const std::unique_ptr<Process> process = sandbox.start({.argv = spec.prepare});
  process->close_input();
  std::string printed;
  for (;;) {
    const ProcessEvent event = co_await process->next_event();
    if (const auto* output = std::get_if<Output>(&event)) {
      printed += output->bytes;
      if (printed.size() > kKeptBytes) printed.erase(0, printed.size() - kKeptBytes);
      continue;
    }
    const auto* exited = std::get_if<Exited>(&event);
    if (exited != nullptr && exited->code == 0) co_return OrStartFailure<void>();
    printed.erase(printed.find_last_not_of('\n') + 1);
    const std::string how = exited != nullptr ? fmt::format("exited with {}", exited->code) : "did not finish";
    co_return tl::make_unexpected(StartFailure{fmt::format("the prepare command {}. {}", how, printed)});
  }
}

}  // namespace

Fleet::Fleet(Executor executor, Clock& clock, Backend& backend, Meter& meter, const HostSettings& host,
             Listeners listeners)
    : executor_(std::move(executor)),
      clock_(clock),
      backend_(backend),
      meter_(meter),
      capacity_(host.capacity),
      price_{host.usd_per_hour, host.capacity.total.bytes},
      listeners_(std::move(listeners)) {}

void Fleet::add_pool(Template spec) {
  pools_.push_back({.spec = std::make_shared<const Template>(std::move(spec))});
  provision(pools_.size() - 1);
}

bool Fleet::change_pool(std::size_t pool, Template spec) {
  Pool& of = pools_[pool];
  const bool is_new = std::exchange(of.is_removed, false) || !make_same_sandboxes(*of.spec, spec);
  if (is_new) outdate(pool);
  of.spec = std::make_shared<const Template>(std::move(spec));
  if (is_new) provision(pool);
  return is_new;
}

void Fleet::remove_pool(std::size_t pool) {
  outdate(pool);
  pools_[pool].is_removed = true;
}

void Fleet::outdate(std::size_t pool) {
  Pool& of = pools_[pool];
  while (!of.starts.empty()) cancel_start(pool);
  for (const SandboxId id : std::exchange(of.ready, {})) {
    mark_stopping(id, warm_bytes(of));
    of.outdated.push_back(id);
  }
  ++of.generation;
  of.measured_bytes.reset();
  of.failure.reset();
  of.backoff.succeeded();
  backend_.retire(of.spec->name);
}

void Fleet::discard_outdated(std::size_t pool, std::size_t leave) {
  for (auto& outdated = pools_[pool].outdated; outdated.size() > leave; outdated.pop_front()) {
    spawn(executor_, tear_down(outdated.front(), "outdated"));
  }
}

std::int64_t Fleet::warm_bytes(const Pool& pool) const {
  constexpr std::int64_t kUntilMeasured = 8 * kMiB;  // About a Node's.
  return pool.measured_bytes.value_or(std::min(kUntilMeasured, lease_bytes(pool)));
}

std::int64_t Fleet::lease_bytes(const Pool& pool) const {
  // A template too large for the host must still get as far as its start, which says so.
  return std::min(capacity_.total.bytes,
                  capacity_.lease_bytes(pool.spec->limits.memory_bytes, pool.measured_bytes.value_or(0)));
}

PoolView Fleet::view(std::size_t pool) const {
  const Pool& of = pools_[pool];
  return {.ready = static_cast<int>(of.ready.size()),
          .starting = of.starting(),
          .may_start = meter_.failure() || of.is_unavailable() ? 0 : of.backoff.allowance(of.starting(), clock_.now()),
          .warm_bytes = warm_bytes(of),
          .lease_bytes = lease_bytes(of),
          .idle_usd_per_second = price_.usd_per_second(warm_bytes(of))};
}

HostView Fleet::host_view() const {
  Load free = capacity_.total;
  free -= leased_;
  free -= stopping_;
  for (const Pool& pool : pools_) {
    const int unused = static_cast<int>(pool.ready.size()) + pool.starting();
    free -= {unused, unused * warm_bytes(pool)};
  }
  return {free, stopping_};
}

bool Fleet::is_empty() const { return std::ranges::all_of(pools_, &Pool::is_empty); }

void Fleet::provision(std::size_t pool) {
  ++pools_[pool].provisions;
  spawn(executor_, run_provision(pool, pools_[pool].spec, pools_[pool].generation));
}

void Fleet::retry_unavailable() {
  for (std::size_t index = 0; index < pools_.size(); ++index) {
    const Pool& pool = pools_[index];
    if (pool.is_unavailable() && pool.provisions == 0 && clock_.now() >= pool.backoff.retry_at()) provision(index);
  }
}

Task<> Fleet::run_provision(std::size_t index, std::shared_ptr<const Template> spec, int generation) {
  Pool& pool = pools_[index];
  OrStartFailure<void> result;
  if (generation == pool.generation) result = co_await backend_.provision(*spec, abandon_.get_token());
  if (generation == pool.generation && result) note_success(pool);
  if (generation == pool.generation && !result) note_failure(pool, pool.backoff.streak(), std::move(result.error()));
  --pool.provisions;
  listeners_.changed();
}

void Fleet::start(std::size_t pool) {
  auto start = std::make_unique<Start>();
  start->spec = pools_[pool].spec;
  pools_[pool].starts.push_back(start.get());
  spawn(executor_, run_start(pool, std::move(start)));
}

void Fleet::cancel_start(std::size_t pool) {
  Pool& of = pools_[pool];
  Start& newest = *of.starts.back();
  of.starts.pop_back();
  ++of.stopping;
  stopping_ += newest.cancelled.emplace(Load{1, warm_bytes(of)});
  newest.stop.request_stop();
}

Task<> Fleet::run_start(std::size_t index, std::unique_ptr<Start> start) {
  Pool& pool = pools_[index];
  const int streak = pool.backoff.streak();
  const std::stop_callback on_abandon(abandon_.get_token(), [&start] { start->stop.request_stop(); });
  const auto deadline = clock_.after(start->spec->start_timeout, [&start] { start->stop.request_stop(); });
  OrStartFailure<void> result = co_await bring_up(index, *start);
  if (start->cancelled) {
    --pool.stopping;
    stopping_ -= *start->cancelled;
  } else {
    pool.starts.erase(std::ranges::find(pool.starts, start.get()));
    if (!result && start->stop.stop_requested()) {
      result.error().cause =
          fmt::format("not ready within start_timeout_s ({} s)", to_seconds(start->spec->start_timeout));
    }
    if (!result) note_failure(pool, streak, std::move(result.error()));
  }
  meter_.commit_soon();
  listeners_.changed();
}

Task<OrStartFailure<void>> Fleet::bring_up(std::size_t index, const Start& start) {
  const Pool& pool = pools_[index];
  const Template& spec = *start.spec;
  const std::stop_token stop = start.stop.get_token();
  if (start.cancelled) co_return OrStartFailure<void>();
  OrStartFailure<void> result = co_await backend_.provision(spec, stop);
  if (!result || start.cancelled) co_return result;

  const Instant began = clock_.now();
  // The row comes first, so that no sandbox ever exists unrecorded.
  const SandboxId id = meter_.open(spec, backend_.name_for(spec), price_.usd_per_second(warm_bytes(pool)));
  if (const auto committed = co_await meter_.commit(); !committed || start.cancelled) {
    meter_.close(id, "never_created");
    co_return result;  // No fault of the template's. The scheduler sees the ledger's failure for itself.
  }

  auto sandbox = co_await backend_.start(id, spec, stop);
  if (!sandbox) {
    result = tl::make_unexpected(std::move(sandbox.error()));
  } else if (!spec.prepare.empty()) {
    result = co_await run_prepare_command(**sandbox, spec, stop);
  }
  if (result && !start.cancelled) {
    admit(id, index, std::move(*sandbox));
    listeners_.started(index, clock_.now() - began);
    co_return result;
  }
  if (sandbox) co_await (*sandbox)->destroy();
  meter_.close(id, start.cancelled ? "evicted" : "start_failed");
  co_return result;
}

void Fleet::admit(SandboxId id, std::size_t index, std::unique_ptr<Sandbox> sandbox) {
  Pool& pool = pools_[index];
  note_success(pool);
  // Smoothed, as the kernel counts memory in batches.
  const std::int64_t bytes = sandbox->idle_bytes();
  pool.measured_bytes = ((7 * pool.measured_bytes.value_or(bytes)) + bytes) / 8;

  sandbox->on_lost([this, id] {
    if (members_.at(id).state != SandboxState::idle) return;
    discard_idle(id, "lost");
    listeners_.changed();
  });
  members_[id] = {.pool = index, .sandbox = std::move(sandbox), .ready_at = clock_.now()};
  pool.ready.push_back(id);
  meter_.enter(id, SandboxState::idle, price_.usd_per_second(warm_bytes(pool)));
}

void Fleet::note_success(Pool& pool) {
  if (pool.failure) spdlog::info("template {}: sandboxes start again", pool.spec->name);
  pool.failure.reset();
  pool.backoff.succeeded();
}

void Fleet::note_failure(Pool& pool, int streak_at_start, StartFailure failure) {
  if (abandon_.stop_requested()) return;
  if (!pool.failure || pool.failure->cause != failure.cause) {
    spdlog::warn("template {}: {}: {}", pool.spec->name, failure.is_unavailable ? "unavailable" : "a start failed",
                 failure.cause);
  }
  pool.failure = std::move(failure);
  pool.backoff.failed(streak_at_start, clock_.now());
  ++pool.failed_starts;
}

void Fleet::evict(std::size_t pool) { discard_idle(pools_[pool].ready.front(), "evicted"); }

void Fleet::discard_idle(SandboxId id, const char* reason) {
  Pool& pool = pools_[members_.at(id).pool];
  pool.ready.erase(std::ranges::find(pool.ready, id));
  mark_stopping(id, warm_bytes(pool));
  spawn(executor_, tear_down(id, reason));
}

Fleet::Taken Fleet::take(std::size_t pool, Attribution payer) {
  Pool& from = pools_[pool];
  const SandboxId id = from.ready.front();
  from.ready.pop_front();
  ++from.busy;
  Member& member = members_.at(id);
  member.state = SandboxState::busy;
  member.bytes = lease_bytes(from);
  leased_ += {1, member.bytes};
  meter_.enter(id, SandboxState::busy, price_.usd_per_second(member.bytes), std::move(payer));
  return {id, member.sandbox.get(), member.ready_at, from.spec};
}

Meter::Charge Fleet::release(SandboxId id) {
  const Member& member = members_.at(id);
  --pools_[member.pool].busy;
  leased_ -= {1, member.bytes};
  released_.push_back(id);
  return mark_stopping(id, member.bytes);
}

void Fleet::tear_down_released() {
  for (const SandboxId id : released_) spawn(executor_, tear_down(id, "used"));
  released_.clear();
}

Meter::Charge Fleet::mark_stopping(SandboxId id, std::int64_t bytes) {
  Member& member = members_.at(id);
  member.state = SandboxState::stopping;
  member.bytes = bytes;
  ++pools_[member.pool].stopping;
  stopping_ += {1, bytes};
  return meter_.enter(id, SandboxState::stopping, price_.usd_per_second(bytes));
}

Task<> Fleet::tear_down(SandboxId id, const char* reason) {
  const Member& member = members_.at(id);
  co_await member.sandbox->destroy();
  --pools_[member.pool].stopping;
  stopping_ -= {1, member.bytes};
  members_.erase(id);
  meter_.close(id, reason);
  meter_.commit_soon();
  listeners_.changed();
}

}  // namespace sandfleet
