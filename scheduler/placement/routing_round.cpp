#include "scheduler/placement/routing_round.hpp"

namespace sandfleet {

RoutingRound::RoutingRound(const PoolRegistry& registry, Instant now, bool is_ledger_writable) : now_(now) {
  for (const SiteState& site : registry.sites()) {
    SiteView& room = sites_[&site].view = site.room();
    if (site.traits().stops_at_once) room.free += room.stopping;
    for (const Pool* pool : site.active_pools()) {
      const PoolView& view = pools_[pool] = pool->view(now, is_ledger_writable);
      room.free += {view.unused(), (view.unused() * view.warm_bytes) + pool->sub_pools.idle_base_bytes()};
    }
  }
}

PoolChoice RoutingRound::choose(const TemplatePools& pools, const PlacementPreference& preference, Duration waited) {
  const Destination destination =
      choose_route(candidates(pools, preference, waited), preference.reason, preference.longest_wait);
  Pool& pool = *pools.pools[destination.pool];
  take_room(pool);
  return {&pool, destination.reason};
}

std::vector<Candidate> RoutingRound::candidates(const TemplatePools& pools, const PlacementPreference& preference,
                                                Duration waited) const {
  const auto is_avoided = [&](const Pool* pool) {
    return std::ranges::count(preference.sites_to_avoid, &pool->site_state()) > 0;
  };
  const bool can_avoid = !std::ranges::all_of(pools.pools, is_avoided);
  std::vector<Candidate> all;
  for (std::size_t index = 0; index < pools.pools.size(); ++index) {
    const Pool& pool = *pools.pools[index];
    if (can_avoid && is_avoided(&pool)) continue;
    const bool is_billed = pool.site().traits().is_billed_by_provider();
    const PoolView& view = pools_.at(&pool);
    const Availability availability = availability_of(pool);
    Duration wait = view.ready > 0 ? Duration(0) : pool.health.expected_start_time();
    if (availability == Availability::full && !is_billed) wait = std::max(waited, wait_for_room(pool));
    all.push_back({index, is_billed, view.idle_usd_per_second, availability, wait, view.unused() == 0});
  }
  rank(all, preference.prefers_host);
  return all;
}

Availability RoutingRound::availability_of(const Pool& pool) const {
  const PoolView& view = pools_.at(&pool);
  const SiteView& site = sites_.at(&pool.site_state()).view;
  if (const std::optional<Refusal> refusal = pool.refusal(now_))
    return refusal->code == RefusalCode::budget_exhausted ? Availability::over_budget : Availability::hopeless;
  if (pool.is_failing() || (view.ready == 0 && pool.health.failure())) return Availability::failing;
  if (view.ready == 0 && pool.shortage()) return Availability::full;
  const bool has_one_to_come = view.unused() > 0 || (view.may_start > 0 && site.may_start > 0);
  return has_one_to_come && site.free.covers({1, view.lease_bytes}) ? Availability::open : Availability::full;
}

// An estimate: the site's leases end one after another, each after as long as the mean of those so far.
Duration RoutingRound::wait_for_room(const Pool& pool) const {
  if (pool.shortage()) return Duration::max();  // It may take a new node.
  Duration busy_time{};
  std::int64_t leases = 0;
  int busy = 0;
  for (const Pool* each : pool.site_state().active_pools()) {
    busy_time += each->busy_time(now_);
    leases += each->leases();
    busy += each->busy();
  }
  const int waiting = sites_.at(&pool.site_state()).waiting;
  return busy_time / std::max<std::int64_t>(1, leases) * (waiting + 1) / std::max(1, busy);
}

void RoutingRound::take_room(const Pool& pool) {
  PoolView& view = pools_.at(&pool);
  SiteRoom& site = sites_.at(&pool.site_state());
  ++site.waiting;
  site.view.free -= {1, view.lease_bytes};
  if (view.unused() > 0) {
    --(view.ready > 0 ? view.ready : view.starting);
  } else {
    --view.may_start;
    --site.view.may_start;
  }
}

}  // namespace sandfleet
