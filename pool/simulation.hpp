// Replays arrivals against a pool, by the rules in docs/pools.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/trace.hpp"
#include "pool/sizing/sizer.hpp"

namespace sandfleet {

struct StartRules {
  Duration time = std::chrono::seconds(2);
  std::optional<double> per_second;  // A provider's limit on creations.
};

// The result of one replay.
struct Simulated {
  std::int64_t arrivals = 0;
  std::int64_t hits = 0;
  std::int64_t discarded = 0;
  double idle_s = 0;
  double waste_s = 0;  // Idle time, and the start time of sandboxes that were discarded unused.
  int largest_size = 0;

  [[nodiscard]] double hit_rate() const { return static_cast<double>(hits) / static_cast<double>(arrivals); }
  [[nodiscard]] bool meets(double hit_target) const { return hit_rate() >= hit_target; }
};

// Called with the pool's target at each whole second.
using SizeWatcher = std::function<void(Duration at, int size)>;

// The trace must have at least one arrival, here and below.
[[nodiscard]] Simulated simulate_fixed(const Trace& trace, const StartRules& rules, int size);
[[nodiscard]] Simulated simulate_adaptive(const Trace& trace, const StartRules& rules, SizingGoal goal,
                                          const SizeWatcher& watcher = {});

// The smallest fixed pool that meets `hit_target`. Nothing if no size up to `most` does.
[[nodiscard]] std::optional<int> smallest_fixed_size(const Trace& trace, const StartRules& rules, double hit_target,
                                                     int most);

}  // namespace sandfleet
