#pragma once

#include <array>
#include <cstdint>

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// The part of a Sizer that foresees traffic which sets in abruptly at the same time each day. A gradual rise needs no
// such help, because the recent rates follow it.
class DailyCycle {
 public:
  void advance(WallTime now);
  void arrival() { ++counts_[minute() % kKeptMinutes]; }

  // The runs a second to expect at `time`, if runs surged around that time of day on both of the last two days.
  // Otherwise 0.
  [[nodiscard]] double surge_at(WallTime time) const;

  void visit(const LearnedVisitor& visitor);

 private:
  static constexpr std::int64_t kDayMinutes = 1440;
  static constexpr std::int64_t kCalmMinutes = 10;
  static constexpr std::int64_t kKeptMinutes = (2 * kDayMinutes) + kCalmMinutes + 2;

  [[nodiscard]] std::int64_t minute() const { return static_cast<std::int64_t>(minute_); }
  [[nodiscard]] double surge_in(std::int64_t past_minute) const;

  double minute_ = 0;  // The current minute, since 1970. A double, so that `visit` can save it.
  std::array<double, kKeptMinutes> counts_{};
};

}  // namespace sandfleet
