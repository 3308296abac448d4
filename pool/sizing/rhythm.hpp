#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/time.hpp"

namespace sandfleet {

// Finds traffic that repeats within a quarter of an hour, as timers and batch jobs make it.
class Rhythm {
 public:
  // Runs a second, going by the same part of earlier periods.
  struct Outlook {
    double when_ready = 0;  // In the second that a sandbox started now is ready for.
    double meanwhile = 0;
  };

  explicit Rhythm(WallTime now);

  // `lead` is how long a start takes. A shorter period is of no use.
  void advance(WallTime now, Duration lead);
  void arrival() { ++counts_[second_ % kKeptSeconds]; }

  [[nodiscard]] const std::optional<Outlook>& outlook() const { return outlook_; }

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
  std::array<float, kLongestPeriod + 1> deviations_{};  // The newest first.
  std::array<float, kLongestPeriod + 1> autocovariance_{};
  std::int64_t period_ = 0;
  std::optional<Outlook> outlook_;
};

}  // namespace sandfleet
