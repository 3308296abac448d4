#include "scheduler/pools/starter.hpp"

#include <fmt/core.h>

#include <cassert>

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

Task<OrStartFailure<void>> await_provision(Site& site, const Template& spec, BaseOrFailure base, std::stop_token stop) {
  if (!base) co_return tl::make_unexpected(std::move(base.error()));
  if (*base) co_return co_await (*base)->await_ready(std::move(stop));
  co_return co_await site.provision(spec, std::move(stop));
}

std::string describe_timeout(const Template& spec, const StartFailure& failure) {
  return fmt::format("not ready within start_timeout_s ({} s){}", to_seconds(spec.start_timeout),
                     failure.waiting_for.empty() ? "" : ": " + failure.waiting_for);
}

}  // namespace

Starter::Starter(Executor executor, Clock& clock, Fleet& fleet, LedgerQueue& ledger, std::function<void()> on_change)
    : executor_(std::move(executor)), clock_(clock), fleet_(fleet), ledger_(ledger), on_change_(std::move(on_change)) {}

void Starter::provision(Pool& pool) {
  pool.wants_trial = pool.sub_pools.kind() != SubPools::Kind::without_bases;
  if (pool.wants_trial) return;
  ++pool.provisions;
  spawn(executor_, run_provision(pool, pool.spec, pool.generation, nullptr));
}

void Starter::try_base(Pool& pool, SubPool& sub_pool) {
  pool.wants_trial = false;
  ++pool.provisions;
  spawn(executor_, run_provision(pool, pool.spec, pool.generation, base_of(pool, sub_pool)));
}

void Starter::check_for_obstacle(Pool& pool) {
  std::optional<std::string> obstacle = pool.site().find_obstacle(*pool.spec);
  if (!obstacle) return pool.health.forget_failures();
  pool.health.note_failure(*pool.spec, pool.health.backoff().streak(), {std::move(*obstacle), /*is_unavailable=*/true},
                           clock_.now());
}

void Starter::retry_if_unavailable(Pool& pool) {
  if (pool.health.is_unavailable() && pool.provisions == 0 && clock_.now() >= pool.health.backoff().retry_at())
    provision(pool);
}

// A reload may change the template at any wait. The result then says nothing of the new one.
Task<> Starter::run_provision(Pool& pool, std::shared_ptr<const Template> spec, int generation, BaseOrFailure base) {
  OrStartFailure<void> result;
  if (generation == pool.generation)
    result = co_await await_provision(pool.site(), *spec, std::move(base), abandon_.get_token());
  if (generation == pool.generation && result) pool.health.note_success(*pool.spec);
  if (generation == pool.generation && !result)
    pool.health.note_failure(*pool.spec, pool.health.backoff().streak(), std::move(result.error()), clock_.now());
  --pool.provisions;
  on_change_();
}

// Starts the sub-pool's base if it has none.
BaseOrFailure Starter::base_of(Pool& pool, SubPool& sub_pool) {
  if (pool.sub_pools.kind() == SubPools::Kind::without_bases) return nullptr;
  if (!sub_pool.base()) {
    if (auto obstacle = pool.site().find_obstacle(*pool.spec))
      return tl::make_unexpected(StartFailure{std::move(*obstacle), /*is_unavailable=*/true});
    sub_pool.set_base(start_base(pool));
  }
  return sub_pool.base()->handle;
}

std::shared_ptr<CountedBase> Starter::start_base(Pool& pool) {
  const Site& site = pool.site();
  const std::int64_t estimate = pool.sub_pools.expected_base_bytes(pool.footprint().lease_bytes, site.capacity().bytes);
  return pool.site_state().book().bases().start(*site.base_maker(*pool.spec), *pool.spec, estimate, clock_.now(),
                                                [&pool](std::int64_t bytes) { pool.sub_pools.note_base_bytes(bytes); });
}

void Starter::renew_zygote(Pool& pool, SubPool& sub_pool) {
  if (pool.sub_pools.kind() != SubPools::Kind::zygotes || !sub_pool.is_due_for_renewal(clock_.now())) return;
  if (pool.site_state().room().free.bytes >= sub_pool.base()->bytes) sub_pool.renew_with(start_base(pool));
}

void Starter::start(Pool& pool, SubPool& sub_pool) {
  auto start = std::make_unique<PendingStart>(pool.spec, clock_.now(), base_of(pool, sub_pool));
  start->origin = SandboxOrigin(sub_pool);
  if (StartLimits* limits = pool.site().start_limits()) limits->note_start();
  pool.starts.push_back(start.get());
  spawn(executor_, run_start(pool, std::move(start), pool.health.backoff().streak()));
}

void Starter::cancel_start(Pool& pool, const SubPool& sub_pool) {
  const auto newest = std::find_if(pool.starts.rbegin(), pool.starts.rend(),
                                   [&sub_pool](const PendingStart* start) { return start->origin.is_from(sub_pool); });
  assert(newest != pool.starts.rend() && "a sub-pool's count of starts agrees with its pool's list");
  cancel(pool, **newest);
}

void Starter::cancel_all_starts(Pool& pool) {
  while (!pool.starts.empty()) cancel(pool, *pool.starts.back());
}

void Starter::cancel(Pool& pool, PendingStart& start) {
  pool.starts.erase(std::prev(std::find(pool.starts.rbegin(), pool.starts.rend(), &start).base()));
  start.origin.note_ended();
  count_as_stopping(pool, start);
  start.stop.request_stop();
}

void Starter::count_as_stopping(Pool& pool, PendingStart& start) {
  assert(!start.stopping_bytes);
  pool.begin_stop(start.stopping_bytes.emplace(pool.footprint().warm_bytes), clock_.now());
}

// A start that waits in the site's own scheduler is short of room, not hung.
void Starter::note_if_hung(Pool& pool) {
  if (pool.starts.empty() || pool.shortage()) return;
  pool.health.note_if_hung(*pool.spec, pool.starts.front()->ordered, clock_.now());
}

// `streak` is from the time of the order, so that starts which were ordered together count as one failure.
Task<> Starter::run_start(Pool& pool, std::unique_ptr<PendingStart> start, int streak) {
  const std::stop_callback on_abandon(abandon_.get_token(), [&start] { start->stop.request_stop(); });
  const auto deadline = clock_.after(start->spec->start_timeout, [&start] { start->stop.request_stop(); });
  OrStartFailure<void> result = co_await bring_up(pool, *start);
  if (!start->is_cancelled()) {
    pool.starts.erase(std::ranges::find(pool.starts, start.get()));
    start->origin.note_ended();
    if (!result && start->stop.stop_requested()) result.error().cause = describe_timeout(*start->spec, result.error());
    if (!result && !result.error().is_deferred)
      pool.health.note_failure(*pool.spec, streak, std::move(result.error()), clock_.now());
    if (start->open_row) count_as_stopping(pool, *start);
  }
  if (start->open_row) {
    // Where closing takes long, the leases that wait should move on meanwhile.
    if (pool.site().traits().confirms_slowly) on_change_();
    co_await pool.site().close(*start->open_row, start->end_reason);
  }
  if (start->stopping_bytes) pool.finish_stop(*start->stopping_bytes);
  ledger_.commit_soon();
  on_change_();
}

// Gives a failure only for what is the backend's or the template's fault. A start that was cancelled, or that the
// budget or the ledger prevented, ends without one.
Task<OrStartFailure<void>> Starter::bring_up(Pool& pool, PendingStart& start) {
  Site& site = pool.site();
  const Template& spec = *start.spec;
  const std::stop_token stop = start.stop.get_token();
  if (start.is_cancelled()) co_return OrStartFailure<void>();
  OrStartFailure<void> result = co_await await_provision(site, spec, start.base, stop);
  if (!result || start.is_cancelled()) co_return result;

  // Provisioning happens once, so it is left out of the start time. But with many tenants, many starts wait for a new
  // zygote, and then the wait counts.
  const Instant began = pool.sub_pools.size() > 1 ? start.ordered : clock_.now();
  // The row is committed first, so that no sandbox ever exists unrecorded.
  start.open_row = site.open(spec, pool.footprint().warm_bytes);
  if (!start.open_row) co_return result;
  const SandboxId id = *start.open_row;
  if (const auto committed = co_await ledger_.commit(); !committed || start.is_cancelled()) co_return result;

  auto building = *start.base ? (*start.base)->start(id, spec, stop) : site.start(id, spec, stop);
  auto sandbox = co_await std::move(building);
  if (!sandbox) {
    result = tl::make_unexpected(std::move(sandbox.error()));
  } else if (!spec.prepare.empty()) {
    result = co_await run_prepare_command(**sandbox, spec, stop);
  }
  if (result && !start.is_cancelled()) {
    start.open_row.reset();
    pool.health.note_success(*pool.spec);
    fleet_.add_ready(pool, id, std::move(*sandbox), std::exchange(start.origin, {}));
    const Duration start_time = clock_.now() - began;
    pool.health.note_start_time(start_time);
    pool.target.sizer().started_in(start_time);
    co_return result;
  }
  if (sandbox) co_await (*sandbox)->destroy();
  start.end_reason = start.is_cancelled() ? "evicted" : "start_failed";
  co_return result;
}

}  // namespace sandfleet
