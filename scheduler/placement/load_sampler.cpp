#include "scheduler/placement/load_sampler.hpp"

namespace sandfleet {

std::optional<LoadSample> LoadSampler::sample(const PoolRegistry& registry, Instant now) {
  if (now - sampled_until_ < std::chrono::milliseconds(500)) return std::nullopt;
  LoadSample load{.seconds = to_seconds(now - std::exchange(sampled_until_, now))};
  for (const TemplatePools* pools : registry.templates_with_choice()) load += load_of(*pools, now);
  // The work of the other templates cannot move, and must not count later if a reload gives them a second backend.
  for (const SiteState& site : registry.sites()) {
    for (const Pool* pool : site.active_pools()) {
      if (pool->spec->backends.size() == 1) counted_[pool] = {pool->leases(), pool->busy_time(now)};
    }
  }
  return load;
}

// The time on the way to a cloud is taken out of the load, and added to that cloud's price. Otherwise the same work
// would measure as more in a cloud than on the host, and each decision would undo the last.
LoadSample LoadSampler::load_of(const TemplatePools& pools, Instant now) {
  LoadSample load;
  double cheapest_usd_per_second = kNoLimit;
  Duration cheapest_round_trip{};
  for (const Pool* pool : pools.pools) {
    const RemoteLink* link = pool->site().remote_link();
    const Duration round_trip = link == nullptr ? Duration(0) : link->round_trip();
    Counted& counted = counted_[pool];
    const std::int64_t leases = pool->leases() - std::exchange(counted.leases, pool->leases());
    counted.busy_time += leases * round_trip;
    const Duration busy = std::max(Duration(0), pool->busy_time(now) - counted.busy_time);
    counted.busy_time += busy;
    load += {.runs = static_cast<double>(leases), .busy_s = to_seconds(busy)};

    const double price = pool->footprint().warm_usd_per_second;
    if (pool->site().traits().is_billed_by_provider() && price < cheapest_usd_per_second) {
      cheapest_usd_per_second = price;
      cheapest_round_trip = round_trip;
    }
  }
  if (!pools.spec->is_movable()) return {};
  load.vcpu_s = load.busy_s * pools.spec->limits.cpu;
  load.gib_s = load.busy_s * static_cast<double>(pools.spec->limits.memory_bytes) / kGiB;
  load.cloud_usd = (load.busy_s + (load.runs * to_seconds(cheapest_round_trip))) * cheapest_usd_per_second;
  return load;
}

}  // namespace sandfleet
