#pragma once

#include <chrono>

namespace sandfleet {

using Duration = std::chrono::microseconds;

// An Instant is a reading of CLOCK_BOOTTIME, which never jumps and keeps counting during a suspend. Durations and
// deadlines are measured with it.
struct BootEpoch;
using Instant = std::chrono::time_point<BootEpoch, Duration>;

// A date and time. The system clock can jump, so this is only for placing events in the calendar.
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
