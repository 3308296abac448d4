#pragma once

#include <deque>

#include "core/run.hpp"
#include "store/histogram.hpp"

namespace sandfleet {

// Counts the runs of the last 15 minutes, in steps of 5 s, for GET /v1/activity. The ledger has the runs too, but is
// too slow to poll. ApiState owns the one instance.
class Activity {
 public:
  static constexpr Duration kStep = std::chrono::seconds(5);
  static constexpr std::size_t kSteps = 180;

  struct Step {
    Instant start;
    std::int64_t runs = 0;
    std::int64_t warm_runs = 0;
    Duration busy{};
    Histogram latency;  // Each run's wait and run together.
  };

  explicit Activity(Instant now) : steps_{{now}} {}

  void count(const RunResult& run, Instant now);

  // The oldest step is first. The last step is still counting.
  [[nodiscard]] const std::deque<Step>& steps_until(Instant now);

 private:
  std::deque<Step> steps_;
};

}  // namespace sandfleet
