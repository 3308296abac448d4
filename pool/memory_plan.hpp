// How long-lived sandboxes share a host's memory when their limits add up to more than it has.
//
// A sandbox either has its whole limit reserved, or is watched. A watched sandbox counts for what it holds plus a
// margin, and is frozen when it grows into that margin, until there is room for it to go on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace sandfleet {

// What a watched sandbox has reserved beyond what it holds. Its watch goes off halfway, which leaves time to freeze it.
[[nodiscard]] constexpr std::int64_t margin_bytes(std::int64_t limit_bytes) { return limit_bytes / 16; }

struct MemoryClaim {
  enum class State : std::uint8_t {
    whole,      // Its whole limit is reserved.
    shrinking,  // The same, until its watch is in place.
    watched,
    stalled,  // It has grown into its margin, and is frozen.
  };

  std::string_view tenant;
  std::int64_t limit_bytes = 0;
  std::int64_t held_bytes = 0;  // As last measured.
  State state = State::whole;
  bool has_waiting_call = false;
  bool is_idle = false;              // No call is under way, and it has not asked to grow lately.
  bool is_steady = false;            // It has not grown lately, as when its call is a server or a sleep.
  bool is_measure_outdated = false;  // A call has ended since `held_bytes` was measured.

  // What it would count for if it were watched.
  [[nodiscard]] std::int64_t watched_bytes() const {
    return std::min(limit_bytes, held_bytes + (state == State::stalled ? 0 : margin_bytes(limit_bytes)));
  }

  // What it holds, or may soon hold: one that is at work with its whole limit can fill that before it is measured.
  [[nodiscard]] std::int64_t used_bytes() const {
    const bool may_have_grown = is_measure_outdated || (!is_idle && !is_steady);
    const bool has_limit = state == State::whole || state == State::shrinking;
    return has_limit && may_have_grown ? limit_bytes : held_bytes;
  }

  [[nodiscard]] std::int64_t reserved_bytes() const {
    return state == State::whole || state == State::shrinking ? limit_bytes : watched_bytes();
  }
};

struct MemoryRoom {
  std::int64_t share_bytes = 0;  // For all long-lived sandboxes together. The rest of the host is kept for runs.
  std::int64_t host_bytes = 0;   // The most that one sandbox can have, if its limit is above that share.
  bool do_runs_wait = false;
};

enum class MemoryOrder : std::uint8_t {
  none,
  reserve_whole,
  shrink,
  extend_margin,  // For a stalled sandbox whose whole limit the host does not have: it goes on, and stays watched.
  start_watched,  // The same for a waiting call.
};

// Gives one order for each claim. Room goes to those that wait in the order of `claims`, and is taken from the others
// in that order too.
[[nodiscard]] std::vector<MemoryOrder> plan_memory(std::vector<MemoryClaim> claims, MemoryRoom room);

}  // namespace sandfleet
