#pragma once

#include <chrono>

namespace sandfleet {

// The current time, for CLI commands. The daemon uses a Clock instead, so that tests can control its time.
[[nodiscard]] inline std::chrono::sys_time<std::chrono::microseconds> wall_clock_now() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

}  // namespace sandfleet
