// Plays a trace's runs one by one, to find how they overlap at the trace's own volume.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "core/trace.hpp"
#include "cost_model/workload.hpp"

namespace sandfleet {

// What a run of some size takes of a host, and costs in the cloud.
struct RunWeight {
  double slots_per_host = 1;  // How many such runs fill a host. At least 1.
  double usd_per_second = 1;  // In the cloud.
};

struct ReplayRules {
  std::function<RunWeight(Trace::Size)> weigh;
  Duration window = std::chrono::seconds(1);  // The window of the provider's limit on starts.
  std::function<void(std::size_t done, std::size_t total)> progress;
};

// What playing a trace has shown.
struct Replay {
  static constexpr std::size_t kTimelineParts = 120;

  std::size_t runs = 0;
  Duration span{};
  double load = 0;  // The mean number of runs at once.
  Duration longest_run{};
  double peak_runs = 0;
  std::vector<double> timeline;  // The most runs at once in each equal part of the span.

  // The standard error of a run's mean cost, as a share of that mean.
  double cost_error = 0;

  std::vector<Overflow> overflow_by_hosts;  // By the number of hosts, from 0 up to the most that leave any overflow.

  // The least number of hosts, limit on runs at once, and limit on starts in a window, that each hold up at most
  // kMayWait of the runs.
  double hosts_for_waiting = 0;
  double runs_at_once = 0;
  double runs_in_window = 0;

  [[nodiscard]] double mean_duration_s() const { return load * to_seconds(span) / static_cast<double>(runs); }
  [[nodiscard]] Overflow overflow(double hosts) const;
};

// How long the trace's work takes with as many runs at once as it ever has. A batch cannot repeat faster than that.
[[nodiscard]] Duration time_at_peak_concurrency(const Trace& trace);

// The runs' total duration must be above 0. They stand for a stretch of `span`, within which they all arrive.
[[nodiscard]] Replay replay_trace(const Trace& trace, Duration span, const ReplayRules& rules);

}  // namespace sandfleet
