// How unevenly runs arrive, in a form that holds at any volume. docs/cost-model.md gives the method.
#pragma once

#include <span>
#include <vector>

#include "core/trace.hpp"

namespace sandfleet {

// The defaults describe Poisson arrivals.
struct ArrivalPattern {
  // The rate, as a multiple of the mean rate, for a share of the time.
  struct Level {
    double rate = 1;
    double time_share = 1;
  };

  // The slow rhythm, such as that of a day. It keeps its shape as the volume grows.
  std::vector<Level> levels{Level{}};

  // How many runs come together: the variance of their count in a window over its mean, beyond what the rhythm
  // explains. More volume is taken to bring more bursts, and not larger ones.
  double burst_in_run = 1;     // In a window of a run's mean duration.
  double burst_in_start = 1;   // In a window of a cloud sandbox's start time.
  double burst_in_window = 1;  // In the window of the provider's limit on starts.

  // How far the rate could swing around its levels, as a share of them, without the sample showing it.
  double unseen_swing = 0;

  [[nodiscard]] bool is_poisson() const {
    return levels.size() == 1 && burst_in_run == 1 && burst_in_start == 1 && burst_in_window == 1;
  }
};

// The lengths of the three windows in which an ArrivalPattern measures bursts.
struct BurstWindows {
  Duration run{};
  Duration start{};
  Duration limit{};
};

// Keeps only the rhythm and the bursts that chance does not explain. There must be at least one run, and all must
// arrive within `span`.
[[nodiscard]] ArrivalPattern fit_pattern(std::span<const Trace::Arrival> runs, Duration span, BurstWindows windows);

}  // namespace sandfleet
