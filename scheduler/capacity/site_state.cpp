#include "scheduler/capacity/site_state.hpp"

#include "scheduler/pools/pool.hpp"

namespace sandfleet {

SiteState::SiteState(const Executor& executor, Clock& clock, Site& site, const SchedulerSettings& settings,
                     Listeners listeners)
    : site_(site),
      book_(std::move(listeners.base_gone)),
      cpu_load_(executor, clock, site.traits().cores, std::move(listeners.cpu_sampled)),
      on_long_lived_memory_(std::move(listeners.long_lived_memory_changed)) {
  if (traits().reserves_whole_limits) memory_grants_ = std::make_unique<MemoryGrants>(executor, clock, *this, settings);
}

Load SiteState::unused() const {
  Load load;
  for (const Pool* pool : active_pools_) load += {pool->unused(), pool->unused() * pool->footprint().warm_bytes};
  return load;
}

SiteView SiteState::room() const {
  SiteView view = book_.room(site_.capacity(), unused());
  if (const StartLimits* limits = site_.start_limits()) view.may_start = limits->starts_allowed();
  return view;
}

void SiteState::set_long_lived_bytes(std::int64_t bytes) {
  if (book_.set_long_lived_bytes(bytes)) on_long_lived_memory_(memory().free_bytes < 0);
}

}  // namespace sandfleet
