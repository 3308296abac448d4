#pragma once

#include <chrono>

namespace sandfleet {

// For commands. The daemon has its time from a Clock.
[[nodiscard]] inline std::chrono::sys_time<std::chrono::microseconds> wall_clock_now() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

}  // namespace sandfleet
