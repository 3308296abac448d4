#pragma once

#include <array>
#include <cstdint>

#include "core/time.hpp"
#include "pool/sizing/learned.hpp"

namespace sandfleet {

// Foresees traffic that sets in abruptly at the same time each day. Recent rates already follow a gradual rise.
class DailyCycle {
 public:
  void advance(WallTime now);
  void arrival() { ++counts_[minute() % kKeptMinutes]; }

  // Runs a second, if they surged around this time of day on both of the last two days. Otherwise 0.
  [[nodiscard]] double surge_at(WallTime time) const;

  void visit(const LearnedVisitor& visitor);

 private:
  static constexpr std::int64_t kDayMinutes = 1440;
  static constexpr std::int64_t kCalmMinutes = 10;
  static constexpr std::int64_t kKeptMinutes = (2 * kDayMinutes) + kCalmMinutes + 2;

  [[nodiscard]] std::int64_t minute() const { return static_cast<std::int64_t>(minute_); }
  [[nodiscard]] double surge_in(std::int64_t past_minute) const;

  double minute_ = 0;  // Since 1970.
  std::array<double, kKeptMinutes> counts_{};
};

}  // namespace sandfleet
