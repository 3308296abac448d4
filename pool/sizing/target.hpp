#pragma once

#include <cstdint>
#include <string_view>

namespace sandfleet {

// Why a pool's target is what it is. docs/pools.md describes each reason.
enum class TargetReason : std::uint8_t {
  warm_min,
  forecast,
  daily_cycle,
  timetable,
  holding,
  hint,
  warm_max,
  idle_budget,
  host_full,
  replacing,
  placed_elsewhere,
  probing,
  draining
};

// How many unused sandboxes a pool should have, ready or starting, and what decided that.
struct Target {
  int size = 0;
  TargetReason reason = TargetReason::warm_min;
};

[[nodiscard]] std::string_view name_of(TargetReason reason);

// The reason as a phrase for people to read.
[[nodiscard]] std::string_view describe(TargetReason reason);

}  // namespace sandfleet
