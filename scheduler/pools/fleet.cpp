#include "scheduler/pools/fleet.hpp"

#include <cassert>

namespace sandfleet {

void Fleet::add_ready(Pool& pool, SandboxId id, std::unique_ptr<Sandbox> sandbox, SandboxOrigin origin) {
  assert(!entries_.contains(id));
  // The size is smoothed, as the kernel counts memory in batches.
  const std::int64_t bytes = sandbox->idle_bytes();
  pool.measured_bytes = ((7 * pool.measured_bytes.value_or(bytes)) + bytes) / 8;

  sandbox->on_lost([this, id] { note_loss(id); });
  origin.note_ready();
  entries_[id] = {.pool = &pool, .sandbox = std::move(sandbox), .origin = std::move(origin), .ready_at = clock_.now()};
  pool.ready.push_back(id);
  meter_.enter(id, SandboxState::idle, pool.site().usd_per_second(id, pool.footprint().warm_bytes));
}

// The loss of a leased sandbox is for its holder to notice.
void Fleet::note_loss(SandboxId id) {
  const Entry& entry = entries_.at(id);
  if (entry.state != SandboxState::idle) return;
  entry.pool->health.note_idle_loss(*entry.pool->spec, entry.ready_at, clock_.now());
  discard_ready(id, "lost");
  listeners_.changed();
}

std::deque<SandboxId>::iterator Fleet::oldest_ready(Pool& pool, const SubPool& sub_pool) {
  const auto oldest =
      std::ranges::find_if(pool.ready, [&](SandboxId id) { return entries_.at(id).origin.is_from(sub_pool); });
  assert(oldest != pool.ready.end() && "a sub-pool's count of ready sandboxes agrees with its pool's list");
  return oldest;
}

LeasedSandbox Fleet::take(Pool& pool, SubPool& sub_pool, Attribution payer) {
  const auto oldest = oldest_ready(pool, sub_pool);
  const SandboxId id = *oldest;
  pool.ready.erase(oldest);
  Entry& entry = entries_.at(id);
  assert(entry.state == SandboxState::idle && "a sandbox is leased only once");
  entry.state = SandboxState::busy;
  entry.origin.note_leased();

  const Instant now = clock_.now();
  const Footprint footprint = pool.footprint();
  pool.sub_pools.note_lease(sub_pool, now);
  entry.bytes = footprint.lease_bytes;
  entry.billed_bytes = footprint.billed_bytes;
  if (pool.home != nullptr) entry.pool = pool.home;
  entry.pool->begin_lease(entry.bytes, now);
  meter_.enter(id, SandboxState::busy, pool.site().usd_per_second(id, footprint.billed_bytes), std::move(payer));
  return {id, entry.sandbox.get(), entry.ready_at, pool.spec, &pool.site_state(), footprint.billed_bytes};
}

LeasedSandbox Fleet::adopt(Pool& pool, SandboxId id, std::unique_ptr<Sandbox> sandbox, Template spec) {
  assert(!entries_.contains(id));
  const Footprint footprint = pool.site().footprint(spec, std::nullopt);
  Entry& entry = entries_[id];
  entry = {.pool = &pool,
           .state = SandboxState::busy,
           .sandbox = std::move(sandbox),
           .bytes = footprint.lease_bytes,
           .billed_bytes = footprint.billed_bytes};
  pool.begin_lease(entry.bytes, clock_.now());
  auto own_spec = std::make_shared<const Template>(std::move(spec));
  return {id, entry.sandbox.get(), clock_.now(), std::move(own_spec), &pool.site_state(), footprint.billed_bytes};
}

void Fleet::let_go(SandboxId id) {
  Entry& entry = entries_.at(id);
  assert(entry.state == SandboxState::busy);
  entry.is_let_go = true;
  entry.sandbox->let_go();
  entry.pool->site().let_go(id);
}

void Fleet::recount(SandboxId id, std::int64_t bytes) {
  Entry& entry = entries_.at(id);
  assert(entry.state == SandboxState::busy);
  entry.pool->site_state().book().recount_lease(bytes - std::exchange(entry.bytes, bytes));
}

Meter::Charge Fleet::charge_for(SandboxId id, std::int64_t bytes, bool is_from_start) {
  Entry& entry = entries_.at(id);
  entry.billed_bytes = bytes;
  const double usd_per_second = entry.pool->site().usd_per_second(id, bytes);
  if (entry.is_let_go || usd_per_second == meter_.usd_per_second(id)) return {};
  if (!is_from_start) return meter_.change_rate(id, usd_per_second);
  meter_.correct_rate(id, usd_per_second);
  return {};
}

Meter::Charge Fleet::release(SandboxId id, const char* end_reason) {
  const Entry& entry = entries_.at(id);
  assert(entry.state == SandboxState::busy && "a lease ends only once");
  listeners_.released();
  entry.pool->site_state().cpu_load().remove(id);
  entry.pool->finish_lease(entry.bytes, clock_.now());
  released_.emplace_back(id, end_reason);
  return mark_stopping(id, entry.bytes);
}

void Fleet::tear_down_released() {
  for (const auto& [id, end_reason] : released_) spawn(executor_, tear_down(id, end_reason));
  released_.clear();
}

void Fleet::evict(Pool& pool, const SubPool& sub_pool) { discard_ready(*oldest_ready(pool, sub_pool), "evicted"); }

void Fleet::discard_expiring(SiteState& site) {
  const SandboxExpiry* expiry = site.site().expiry();
  if (expiry == nullptr) return;
  for (const Pool* pool : site.active_pools()) {
    std::vector<SandboxId> expiring;
    std::ranges::remove_copy_if(pool->ready, std::back_inserter(expiring),
                                [expiry](SandboxId id) { return expiry->will_outlast_run(id); });
    for (const SandboxId id : expiring) discard_ready(id, "expiring");
  }
}

void Fleet::outdate_ready(Pool& pool) {
  for (const SandboxId id : std::exchange(pool.ready, {})) {
    mark_stopping(id, pool.footprint().warm_bytes);
    pool.outdated.push_back(id);
  }
  pool.measured_bytes.reset();
}

void Fleet::discard_outdated(Pool& pool, std::size_t leave) {
  for (; pool.outdated.size() > leave; pool.outdated.pop_front())
    spawn(executor_, tear_down(pool.outdated.front(), "outdated"));
}

void Fleet::discard_ready(SandboxId id, const char* reason) {
  Pool& pool = *entries_.at(id).pool;
  const auto position = std::ranges::find(pool.ready, id);
  assert(position != pool.ready.end());
  pool.ready.erase(position);
  mark_stopping(id, pool.footprint().warm_bytes);
  spawn(executor_, tear_down(id, reason));
}

Meter::Charge Fleet::mark_stopping(SandboxId id, std::int64_t bytes) {
  Entry& entry = entries_.at(id);
  assert(entry.state != SandboxState::stopping);
  entry.state = SandboxState::stopping;
  entry.origin.note_ended();
  entry.bytes = bytes;
  entry.pool->begin_stop(bytes, clock_.now());
  if (entry.is_let_go) return {};
  const double usd_per_second =
      entry.pool->site().usd_per_second(id, std::min(bytes, entry.billed_bytes.value_or(bytes)));
  return meter_.enter(id, SandboxState::stopping, usd_per_second);
}

Task<> Fleet::tear_down(SandboxId id, const char* reason) {
  const Entry& entry = entries_.at(id);
  assert(entry.state == SandboxState::stopping);
  co_await entry.sandbox->destroy();
  if (!entry.is_let_go) co_await entry.pool->site().close(id, reason);
  entry.pool->finish_stop(entry.bytes);
  entries_.erase(id);
  meter_.queue().commit_soon();
  listeners_.changed();
}

}  // namespace sandfleet
