// Demand for sandboxes, and what that demand asks of hosts and of a cloud at any volume.
#pragma once

#include <memory>

#include "cost_model/arrival_pattern.hpp"

namespace sandfleet {

struct Replay;

// The largest workload that is planned for: in mean runs at once, and in runs a day.
inline constexpr double kMostLoad = 1e6;
inline constexpr double kMostRunsPerDay = 1e11;

// A plan can be carried out if at most this share of the runs waits, for a host's slot or for a provider's limit.
inline constexpr double kMayWait = 0.01;

// The work that finds every host full, as shares of all the work.
struct Overflow {
  double time_share = 1;
  double run_share = 1;
  double cost_share = 1;  // Of what the busy time would cost in the cloud.
};

// What a cloud's warm pool must achieve, and the bounds on its size.
struct PoolGoal {
  double may_miss = 0;  // The share of runs that may find no warm sandbox.
  double start_s = 0;
  double least = 0;
  double most = 0;
};

// What a trace tells of a workload, beyond its volume and mean duration. The defaults are for a workload without a
// trace.
struct Sample {
  double runs_per_day = 0;  // The trace's own volume.
  ArrivalPattern pattern;
  // Whether bursts grow in proportion to the volume, as they would if one clock set them all off.
  bool bursts_grow = false;

  // The variance that runs of different sizes add to a host's use, over the mean use.
  double size_dispersion = 0;

  // Both come from a simulation of the daemon's pool: the share of the time in which the pool is ready for a burst, and
  // the simulated size over the size that the formulas then give.
  double burst_readiness = 1;
  double pool_correction = 1;
};

// Runs at some volume. Each figure comes from queueing formulas and the arrival pattern. If there is a replay, a figure
// is drawn toward the replay's near the trace's own volume, and equals it at that volume.
struct Workload {
  double runs_per_day = 0;
  double mean_duration_s = 0;
  std::shared_ptr<const Replay> replay;  // Null without a trace.
  Sample sample;

  [[nodiscard]] double runs_per_second() const { return runs_per_day / 86'400; }
  [[nodiscard]] double load() const { return runs_per_second() * mean_duration_s; }  // The mean number of runs at once.
  [[nodiscard]] bool is_within_limits() const { return load() <= kMostLoad && runs_per_day <= kMostRunsPerDay; }
  [[nodiscard]] Workload at_volume(double other_runs_per_day) const;

  [[nodiscard]] Overflow overflow(double hosts, double slots_per_host) const;
  [[nodiscard]] double longest_run_s() const;

  // The least limits, on runs at once and on runs in a window of time, that hold up at most kMayWait of the runs.
  [[nodiscard]] double runs_at_once() const;
  [[nodiscard]] double runs_within(double window_s) const;

  // The mean number of sandboxes that the daemon's pool has ready or starting.
  [[nodiscard]] double pool_size(const PoolGoal& goal) const;

  // The fewest hosts, at least 1, that leave at most kMayWait of the runs waiting when there is no cloud to overflow
  // to.
  [[nodiscard]] double hosts_for_waiting(double slots_per_host) const;

  // Enough hosts that nothing overflows.
  [[nodiscard]] double most_hosts(double slots_per_host) const;
};

}  // namespace sandfleet
