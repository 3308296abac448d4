// What `sandfleet simulate` works out: a pool's replay of a trace, beside the replays of fixed pools.
#pragma once

#include <vector>

#include "pool/simulation.hpp"
#include "report/document.hpp"

namespace sandfleet {

struct SizingQuestion {
  Trace trace;
  StartRules rules;
  SizingGoal goal;
  std::optional<int> fixed_size;  // Replayed instead of the adaptive pool.
  double idle_usd_per_second = 0;

  [[nodiscard]] Duration span() const { return trace.arrivals.back().at; }
};

struct FixedPool {
  int size = 0;
  Simulated result;
};

struct SizingComparison {
  Simulated result;
  std::vector<Point> largest_sizes;     // The adaptive pool's largest size in each equal part of the trace.
  std::optional<FixedPool> best_fixed;  // The smallest that meets the hit target, if any does.
  std::vector<FixedPool> fixed;         // Sizes around the best one, ascending.

  [[nodiscard]] std::optional<double> waste_over_best_fixed() const;
};

[[nodiscard]] SizingComparison compare_pools(const SizingQuestion& question,
                                             const std::function<void(Duration reached)>& progress);

}  // namespace sandfleet
