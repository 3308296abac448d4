#include "scheduler/router.hpp"

#include <spdlog/spdlog.h>

namespace sandfleet {

Router::Round::Round(const Router& router) : router_(router), waiting_(router.fleet_.site_count()) {
  const Fleet& fleet = router.fleet_;
  for (std::size_t site = 0; site < fleet.site_count(); ++site) sites_.push_back(fleet.site_view(site));
  sites_.front().free += sites_.front().stopping;  // On the host that takes a moment. In a cloud it may take long.
  for (const Fleet::Pool& pool : fleet.pools()) {
    const PoolView& view = pools_.emplace_back(fleet.view(pools_.size()));
    sites_[pool.site].free += {view.unused(), (view.unused() * view.warm_bytes) + pool.sources.idle_base_bytes()};
  }
}

Availability Router::Round::standing_of(std::size_t index) const {
  const Fleet::Pool& pool = router_.fleet_.pools()[index];
  const PoolView& view = pools_[index];
  const SiteView& site = sites_[pool.site];
  if (const std::optional<Refusal> refusal = router_.fleet_.standing_refusal(index)) {
    return refusal->code == RefusalCode::budget_exhausted ? Availability::over_budget : Availability::hopeless;
  }
  if (pool.is_failing() || (view.ready == 0 && pool.failure)) return Availability::failing;
  if (view.ready == 0 && router_.fleet_.shortage(pool)) return Availability::full;
  const bool has_one_to_come = view.unused() > 0 || (view.may_start > 0 && site.may_start > 0);
  return has_one_to_come && site.free.covers({1, view.lease_bytes}) ? Availability::open : Availability::full;
}

std::vector<Candidate> Router::Round::candidates(const Offer& offer, const Wish& wish, Duration waited) const {
  const auto is_avoided = [&](std::size_t pool) {
    return std::ranges::count(wish.avoided_sites, router_.fleet_.pools()[pool].site) > 0;
  };
  const bool can_avoid = !std::ranges::all_of(offer.pools, is_avoided);
  std::vector<Candidate> all;
  for (const std::size_t index : offer.pools) {
    const Fleet::Pool& pool = router_.fleet_.pools()[index];
    const bool is_rented = is_cloud(pool.spec->backend);
    if (can_avoid && is_avoided(index)) continue;
    const PoolView& view = pools_[index];
    const Availability standing = standing_of(index);
    Duration wait = view.ready > 0 ? Duration(0) : pool.expected_start_time();
    if (standing == Availability::full && !is_rented) wait = std::max(waited, wait_for_room(pool));
    all.push_back({index, is_rented, view.idle_usd_per_second, standing, wait, view.unused() == 0});
  }
  rank(all, wish.prefers_host);
  return all;
}

Destination Router::Round::route(const Offer& offer, const Wish& wish, Duration waited) {
  const Destination route = choose_route(candidates(offer, wish, waited), wish.reason, wish.longest_wait);
  claim(route.pool);
  return route;
}

// Leases end one after another, each after about as long as those so far.
Duration Router::Round::wait_for_room(const Fleet::Pool& pool) const {
  const Fleet& fleet = router_.fleet_;
  if (fleet.shortage(pool)) return Duration::max();  // It may take a new node.
  Duration busy_time{};
  std::int64_t leases = 0;
  int busy = 0;
  for (const std::size_t index : fleet.pools_at(pool.site)) {
    busy_time += fleet.pools()[index].busy_time_at(router_.clock_.now());
    leases += fleet.pools()[index].leases;
    busy += fleet.pools()[index].busy;
  }
  return busy_time / std::max<std::int64_t>(1, leases) * (waiting_[pool.site] + 1) / std::max(1, busy);
}

void Router::Round::claim(std::size_t index) {
  ++waiting_[router_.fleet_.pools()[index].site];
  PoolView& view = pools_[index];
  SiteView& site = sites_[router_.fleet_.pools()[index].site];
  site.free -= {1, view.lease_bytes};
  if (view.unused() > 0) {
    --(view.ready > 0 ? view.ready : view.starting);
  } else {
    --view.may_start;
    --site.may_start;
  }
}

Router::Router(Clock& clock, const Fleet& fleet, PlacementSettings settings, PlacementHistory history)
    : clock_(clock), fleet_(fleet), placer_(std::move(settings), std::move(history)), measured_until_(clock.now()) {}

PlacementReason Router::usual_reason(bool is_movable) const {
  if (!is_movable) return PlacementReason::pinned;
  if (placer_.settings().local_share) return PlacementReason::local_share;
  if (placer_.settings().committed_hosts > 0) return PlacementReason::committed_host;
  return placer_.hosts() > 0 ? PlacementReason::above_break_even : PlacementReason::below_break_even;
}

// In turns and not by chance, so that a share holds over few leases too.
Wish Router::next_wish(Offer& offer, std::vector<std::size_t> avoided_sites,
                       std::optional<Duration> longest_wait) const {
  offer.share_owed += placer_.local_share();
  const bool is_hosts_turn = offer.share_owed >= 0.5;
  if (is_hosts_turn) offer.share_owed -= 1;
  const PlacementReason reason =
      is_hosts_turn && !avoided_sites.empty() ? PlacementReason::overflow : usual_reason(offer.spec->is_movable());
  return {is_hosts_turn, reason, std::move(avoided_sites), longest_wait};
}

bool Router::is_out(std::size_t pool) const {
  const Fleet::Pool& of = fleet_.pools()[pool];
  return of.is_failing() || fleet_.standing_refusal(pool).has_value();
}

std::vector<PoolRole> Router::roles(const Offer& offer) const {
  if (offer.pools.size() == 1) return {PoolRole::first_choice};
  std::vector<PoolRole> roles;
  std::vector<Candidate> usable;
  const double share = offer.spec->may_use_cloud() ? placer_.local_share() : 1;
  for (const std::size_t index : offer.pools) {
    const Fleet::Pool& pool = fleet_.pools()[index];
    const bool is_rented = is_cloud(pool.spec->backend);
    if (!is_out(index)) usable.push_back({roles.size(), is_rented, fleet_.footprint(pool).warm_usd_per_second});
    const PoolRole if_sound = !is_rented && share == 0 ? PoolRole::drained : PoolRole::reserve;
    roles.push_back(pool.is_failing() ? PoolRole::probing : if_sound);
  }
  for (const bool prefers_host : {true, false}) {
    if (usable.empty() || share == (prefers_host ? 0 : 1)) continue;
    rank(usable, prefers_host);
    roles[usable.front().pool] = PoolRole::first_choice;
  }
  return roles;
}

// The time on the way to a cloud is taken out of the load and added to that cloud's price. Or the same work would
// measure as more there than here, and each decision would undo the last.
LoadSample Router::load_of(const Offer& offer, Instant now) {
  LoadSample load;
  double usd_per_second = kNoLimit;
  Duration round_trip{};
  for (const std::size_t index : offer.pools) {
    const Fleet::Pool& pool = fleet_.pools()[index];
    const Duration distance = fleet_.site(pool.site).round_trip();
    Counted& counted = counted_[index];
    const std::int64_t leases = pool.leases - std::exchange(counted.leases, pool.leases);
    counted.busy_time += leases * distance;
    const Duration busy = std::max(Duration(0), pool.busy_time_at(now) - counted.busy_time);
    counted.busy_time += busy;
    load += {.runs = static_cast<double>(leases), .busy_s = to_seconds(busy)};
    const double price = fleet_.footprint(pool).warm_usd_per_second;
    if (is_cloud(pool.spec->backend) && price < usd_per_second)
      std::tie(usd_per_second, round_trip) = std::pair(price, distance);
  }
  if (offer.pools.empty() || !offer.spec->is_movable()) return {};
  load.vcpu_s = load.busy_s * offer.spec->limits.cpu;
  load.gib_s = load.busy_s * static_cast<double>(offer.spec->limits.memory_bytes) / kGiB;
  load.cloud_usd = (load.busy_s + (load.runs * to_seconds(round_trip))) * usd_per_second;
  return load;
}

void Router::measure(const std::vector<Offer>& offers) {
  const Instant now = clock_.now();
  if (now - measured_until_ < std::chrono::milliseconds(500) || placer_.settings().clouds.empty()) return;
  LoadSample sample{.seconds = to_seconds(now - std::exchange(measured_until_, now))};
  counted_.resize(fleet_.pools().size());
  for (const Offer& offer : offers) sample += load_of(offer, now);
  const int hosts = placer_.hosts();
  placer_.observe(sample);
  if (placer_.hosts() == hosts) return;
  spdlog::info("at {:.0f} runs a day, the load now pays for {} host(s)", placer_.workload().runs_per_day,
               placer_.hosts());
}

std::optional<std::string> Router::need_for_host(const Offer& offer) const {
  if (offer.pools.empty() || !offer.spec->may_use_host()) return std::nullopt;
  if (!offer.spec->may_use_cloud()) return fmt::format("template {} cannot leave it", offer.spec->name);
  const auto can_take_it = [this](std::size_t pool) {
    return is_cloud(fleet_.pools()[pool].spec->backend) && fleet_.site(fleet_.pools()[pool].site).is_reachable() &&
           !is_out(pool);
  };
  if (std::ranges::any_of(offer.pools, can_take_it)) return std::nullopt;
  return fmt::format("no cloud can take template {} now", offer.spec->name);
}

PlacementStatus Router::status(const std::vector<Offer>& offers) const {
  PlacementStatus status{placer_, usual_reason(!placer_.settings().clouds.empty())};
  for (const Offer& offer : offers) {
    if (auto need = need_for_host(offer)) status.host_needed_for.push_back(std::move(*need));
  }
  int leases = 0;
  for (const Fleet::Pool& pool : fleet_.pools()) leases += is_cloud(pool.spec->backend) ? 0 : pool.busy;
  if (leases > 0) status.host_needed_for.push_back(fmt::format("{} lease(s) are on it", leases));
  const PlacementSettings& settings = placer_.settings();
  if (settings.local_share > 0) status.host_needed_for.emplace_back("placement.local_share sends work to it");
  if (placer_.hosts_until_upgrade() > placer_.hosts()) {
    status.host_needed_for.emplace_back("the load is past the limits of the cloud plan that is held");
  }
  const int by_model = settings.local_share == 0 ? settings.committed_hosts : placer_.hosts();
  status.hosts_wanted = std::max({by_model, placer_.hosts_until_upgrade(), status.host_needed_for.empty() ? 0 : 1});
  return status;
}

}  // namespace sandfleet
