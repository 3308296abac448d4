#pragma once

#include <fmt/chrono.h>

#include <string>

#include "core/time.hpp"

namespace sandfleet {

// RFC 3339 in UTC, to the millisecond.
[[nodiscard]] inline std::string timestamp(WallTime time) {
  const std::int64_t milliseconds =
      std::clamp<std::int64_t>(time.time_since_epoch().count() / 1000, 0, 253'402'300'799'000);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(milliseconds / 1000)),
                     milliseconds % 1000);
}

}  // namespace sandfleet
