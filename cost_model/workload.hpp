#pragma once

#include <memory>

#include "cost_model/replay.hpp"

namespace sandfleet {

// Plans are made for up to this many runs at once, on average.
inline constexpr double kMostLoad = 1e6;
inline constexpr double kMostRunsPerDay = 1e11;

// Demand for sandboxes. Runs arrive as a trace's do if there is one, and else independently at a steady rate.
struct Workload {
  double runs_per_day = 0;
  double mean_duration_s = 0;
  std::shared_ptr<const Replay> replay;
  double peak_to_mean_arrivals = 0;  // Of the trace, within a provider's window for its limit on starts.

  [[nodiscard]] double runs_per_second() const { return runs_per_day / 86'400; }
  [[nodiscard]] double load() const { return runs_per_second() * mean_duration_s; }  // The mean number of runs at once.
  [[nodiscard]] bool is_within_limits() const { return load() <= kMostLoad && runs_per_day <= kMostRunsPerDay; }
  [[nodiscard]] Workload at_volume(double other_runs_per_day) const;

  [[nodiscard]] Overflow overflow(double slots) const;
  [[nodiscard]] double longest_run_s() const;

  // Without a trace, a peak is what is exceeded a thousandth of the time.
  [[nodiscard]] double peak_runs() const;
  [[nodiscard]] double peak_arrivals(double window_s) const;

  // The fixed pool that leaves at most `share` of the runs without a warm sandbox.
  [[nodiscard]] double pool_for_missing(double share, double start_s) const;

  // The fewest hosts that leave at most `share` of the runs waiting, when there is nowhere else to go.
  [[nodiscard]] double hosts_for_waiting(double share, double slots_per_host) const;
};

[[nodiscard]] Workload replayed_workload(std::shared_ptr<const Replay> replay, double arrival_window_s);

}  // namespace sandfleet
