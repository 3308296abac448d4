#pragma once

#include <chrono>

namespace sandfleet {

using Duration = std::chrono::microseconds;

// CLOCK_BOOTTIME, which never steps and counts through a suspend. Durations and deadlines use it.
struct BootEpoch;
using Instant = std::chrono::time_point<BootEpoch, Duration>;

// Only places things in the calendar.
using WallTime = std::chrono::sys_time<Duration>;

[[nodiscard]] constexpr double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Rounded up.
[[nodiscard]] constexpr int whole_seconds(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::seconds>(duration).count());
}

[[nodiscard]] constexpr Duration from_seconds(double seconds) {
  return std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace sandfleet
