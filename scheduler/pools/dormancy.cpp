#include "scheduler/pools/dormancy.hpp"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <utility>

namespace sandfleet {
namespace {

bool wants_sandboxes(const Pool& pool) { return !pool.is_removed && pool.target.wanted().size > 0; }

// Provisions do not count, or the retries of an unavailable template would keep its pool active for ever.
bool must_stay_active(const Pool& pool) {
  if (!pool.is_removed && !pool.is_on_demand()) return true;
  return wants_sandboxes(pool) || pool.unused() + pool.busy() + pool.stopping() > 0;
}

bool is_lingering(const Pool& pool, WallTime now) {
  const Sizer& sizer = pool.target.sizer();
  const bool may_have_waiters = now - pool.woken_at < std::chrono::seconds(1);
  return sizer.is_barely_used() && sizer.hinted_runs() == 0 && pool.busy() == 0 && !may_have_waiters;
}

}  // namespace

void Dormancy::wake(Pool& pool, WallTime now) {
  pool.woken_at = pool.needed_at = now;
  if (!std::exchange(pool.is_dormant, false)) return;
  std::erase(with_sizer_, &pool);
  pool.target.ensure_sizer(now);
  pool.site_state().add_active_pool(pool);
  // A dormant pool is not retried, so what made it unavailable may be long gone.
  if (pool.health.is_unavailable()) starter_.check_for_obstacle(pool);
}

void Dormancy::review(WallTime now) {
  wake_for_foreseen_runs(now);
  std::vector<Pool*> unneeded;
  for (const SiteState& site : sites_) {
    for (Pool* pool : site.active_pools()) {
      if (must_stay_active(*pool)) pool->needed_at = now;
      if (now - pool->needed_at >= kDelay && pool->is_empty()) unneeded.push_back(pool);
    }
  }
  for (Pool* pool : unneeded) make_dormant(*pool);
  limit_lingering(now);
}

void Dormancy::wake_for_foreseen_runs(WallTime now) {
  std::vector<Pool*> expecting_runs;
  for (Pool* pool : with_sizer_) {
    pool->target.decide(now);
    if (wants_sandboxes(*pool)) expecting_runs.push_back(pool);
  }
  for (Pool* pool : expecting_runs) wake(*pool, now);
}

// A pool beyond the limit first loses its target. Dispatches then empty it, and a later review makes it dormant.
void Dormancy::limit_lingering(WallTime now) {
  std::vector<Pool*> lingering;
  for (const SiteState& site : sites_) {
    std::ranges::copy_if(site.active_pools(), std::back_inserter(lingering),
                         [now](const Pool* pool) { return is_lingering(*pool, now); });
  }
  if (lingering.size() <= kMostLingering) return;
  std::ranges::stable_sort(lingering, {}, &Pool::woken_at);
  lingering.resize(lingering.size() - kMostLingering);
  for (Pool* pool : lingering) {
    pool->target.sizer().stop_waiting_for_runs();
    if (!wants_sandboxes(*pool) && pool->is_empty()) make_dormant(*pool);
  }
}

void Dormancy::forget(Pool& pool) {
  assert(pool.is_empty());
  std::erase(with_sizer_, &pool);
  pool.site_state().remove_active_pool(pool);
}

void Dormancy::make_dormant(Pool& pool) {
  assert(!pool.is_dormant && pool.is_empty());
  pool.is_dormant = true;
  pool.wants_trial = false;
  pool.sub_pools.stop_bases();
  pool.site_state().remove_active_pool(pool);

  with_sizer_.push_back(&pool);
  if (with_sizer_.size() <= kMostKeptSizers) return;
  const auto least_used =
      std::ranges::min_element(with_sizer_, {}, [](const Pool* each) { return each->target.sizer().recent_use(); });
  (*least_used)->target.drop_sizer();
  (*least_used)->sub_pools.forget_tenants();
  with_sizer_.erase(least_used);
}

}  // namespace sandfleet
