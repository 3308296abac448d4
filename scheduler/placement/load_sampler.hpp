#pragma once

#include <map>
#include <optional>

#include "cost_model/placer.hpp"
#include "scheduler/pools/pool_registry.hpp"

namespace sandfleet {

// Measures the work that could run either on the operator's own sites or in a cloud, for the break-even model. The
// PlacementPolicy owns it.
class LoadSampler {
 public:
  explicit LoadSampler(Instant now) : sampled_until_(now) {}

  // The load since the last sample, or nothing if that was less than half a second ago.
  [[nodiscard]] std::optional<LoadSample> sample(const PoolRegistry& registry, Instant now);

 private:
  // The part of a pool's totals that earlier samples have taken.
  struct Counted {
    std::int64_t leases = 0;
    Duration busy_time{};
  };

  [[nodiscard]] LoadSample load_of(const TemplatePools& pools, Instant now);

  Instant sampled_until_;
  std::map<const Pool*, Counted> counted_;
};

}  // namespace sandfleet
