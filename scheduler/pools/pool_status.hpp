#pragma once

#include <optional>
#include <string>

#include "scheduler/pools/pool.hpp"

namespace sandfleet {

// A pool as `GET /v1/pools` and the metrics show it.
struct PoolStatus {
  std::string template_name;
  std::string backend;
  int ready = 0;
  int starting = 0;
  int busy = 0;
  int stopping = 0;
  int target = 0;
  std::int64_t failed_starts = 0;
  std::optional<StartFailure> failure;
  std::optional<std::string> shortage;
  bool is_dormant = false;

  // What the target comes from.
  TargetReason reason = TargetReason::warm_min;
  SizingGoal goal;
  double expected_runs_per_second = 0;
  std::int64_t hinted_runs = 0;
  std::optional<Duration> start_time;
  std::optional<double> hit_rate;
};

// A pool that `is_closing` is being emptied for good.
[[nodiscard]] PoolStatus status_of(const Pool& pool, bool is_closing);

}  // namespace sandfleet
