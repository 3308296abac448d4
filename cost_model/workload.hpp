// Demand for sandboxes, and what it asks of hosts and of a cloud at any volume.
#pragma once

#include <memory>

#include "cost_model/arrival_pattern.hpp"

namespace sandfleet {

struct Replay;

// Plans are made for up to this many runs at once, on average.
inline constexpr double kMostLoad = 1e6;
inline constexpr double kMostRunsPerDay = 1e11;

// A plan can be carried out if at most this share of the runs waits, for a host's slot or for a provider's limit.
inline constexpr double kMayWait = 0.01;

// What finds every host full, as shares of the whole.
struct Overflow {
  double time_share = 1;
  double run_share = 1;
  double cost_share = 1;  // Of what the busy time would cost in the cloud.
};

struct PoolGoal {
  double may_miss = 0;  // The share of runs that may find no warm sandbox.
  double start_s = 0;
  double least = 0;
  double most = 0;
};

// What a trace adds to a workload's volume and duration. The defaults are for a workload without one.
struct Sample {
  double runs_per_day = 0;
  ArrivalPattern pattern;
  bool bursts_grow = false;  // In proportion to the volume, as they would if one clock set them all off.

  // The variance that runs of different sizes add to the use of a host, over its mean.
  double size_dispersion = 0;

  // From a simulation of the daemon's pool: the part of the time in which it is ready for a burst, and its size over
  // what the formulas then give.
  double burst_readiness = 1;
  double pool_correction = 1;
};

// Each figure comes from queueing formulas and the arrivals' pattern. Near a trace's own volume it is drawn toward the
// replay's, and at that volume it is the replay's.
struct Workload {
  double runs_per_day = 0;
  double mean_duration_s = 0;
  std::shared_ptr<const Replay> replay;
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

  // The fewest hosts that leave at most kMayWait of the runs waiting, when there is nowhere else to go. At least 1.
  [[nodiscard]] double hosts_for_waiting(double slots_per_host) const;

  // Enough hosts that nothing overflows.
  [[nodiscard]] double most_hosts(double slots_per_host) const;
};

}  // namespace sandfleet
