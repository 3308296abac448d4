#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/time.hpp"

namespace sandfleet {

// The part of a Sizer that finds traffic which repeats within 15 minutes, such as that of timers and batch jobs. It
// looks for a peak in the autocovariance of the runs in each second.
class PeriodDetector {
 public:
  // In runs a second, going by the same phase of earlier periods.
  struct ExpectedRates {
    double when_ready = 0;  // At the time when a sandbox that is started now would be ready.
    double meanwhile = 0;   // From now until then.
  };

  explicit PeriodDetector(WallTime now);

  // `lead` is how long a start takes. Periods shorter than that are ignored, because a pool could not follow them.
  void advance(WallTime now, Duration lead);
  void arrival() { ++counts_[second_ % kKeptSeconds]; }

  // Nothing unless the traffic has a period.
  [[nodiscard]] const std::optional<ExpectedRates>& expected() const { return expected_; }

 private:
  static constexpr std::int64_t kLongestPeriod = 900;
  static constexpr std::int64_t kKeptSeconds = 4096;

  void close_second();
  void find_period(Duration lead);
  [[nodiscard]] double usual_count(std::int64_t ahead_from, std::int64_t ahead_to) const;

  std::chrono::sys_seconds origin_;
  std::int64_t second_ = 0;
  std::int64_t quiet_seconds_ = 0;
  std::array<float, kKeptSeconds> counts_{};
  double mean_root_ = 0;
  std::array<float, kLongestPeriod + 1> deviations_{};  // Each second's root count less the mean, newest first.
  std::array<float, kLongestPeriod + 1> autocovariance_{};
  std::int64_t period_ = 0;
  std::optional<ExpectedRates> expected_;
};

}  // namespace sandfleet
