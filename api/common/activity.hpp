#pragma once

#include <deque>

#include "core/run.hpp"
#include "store/histogram.hpp"

namespace sandfleet {

// The runs of the last quarter of an hour, in steps. The ledger has them too, but not cheaply enough to poll.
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

  // Oldest first. The last is still filling.
  [[nodiscard]] const std::deque<Step>& steps_until(Instant now);

 private:
  std::deque<Step> steps_;
};

}  // namespace sandfleet
