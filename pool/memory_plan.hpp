// How long-lived sandboxes share a host's memory when their limits add up to more than it has.
//
// A sandbox either has its whole limit reserved, or is watched. A watched sandbox counts for what it holds plus a
// margin, and is frozen when it grows into that margin, until there is room for it to go on. When even that leaves too
// little room, idle sandboxes are checkpointed, and then count for nothing until they are woken.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/bytes.hpp"

namespace sandfleet {

// What a watched sandbox has reserved beyond what it holds. The watch fires when half of the margin is used, which
// leaves time to freeze the sandbox.
[[nodiscard]] constexpr std::int64_t margin_bytes(std::int64_t limit_bytes) { return limit_bytes / 16; }

// Thousands of idle sandboxes could not each have such a margin. They have this one, and share a few usual ones.
inline constexpr std::int64_t kSmallMarginBytes = 2 * kMiB;

// One long-lived sandbox, as the memory plan sees it.
struct MemoryClaim {
  enum class State : std::uint8_t {
    whole,         // The whole limit is reserved.
    shrinking,     // About to be watched. The whole limit stays reserved until the watch is in place.
    watched,       // What the sandbox holds is reserved, plus a margin.
    stalled,       // The sandbox has grown into its margin, and is frozen.
    checkpointed,  // Nothing is reserved. `held_bytes` is what the sandbox will take when it is woken.
  };

  std::string_view tenant;
  std::int64_t limit_bytes = 0;
  std::int64_t held_bytes = 0;  // As last measured.
  State state = State::whole;
  bool has_waiting_call = false;     // A call waits for memory before it can start, or for the sandbox to wake.
  bool is_idle = false;              // No call is under way, and the sandbox has not asked to grow lately.
  bool is_steady = false;            // The sandbox has not grown lately, as when its call is a server or a sleep.
  bool is_measure_outdated = false;  // A call has ended since `held_bytes` was measured.
  bool has_small_margin = false;
  bool may_checkpoint = false;
  bool is_checkpointing = false;

  [[nodiscard]] std::int64_t own_margin_bytes() const {
    return std::min(margin_bytes(limit_bytes), has_small_margin ? kSmallMarginBytes : limit_bytes);
  }

  // What the sandbox would have reserved if it were watched.
  [[nodiscard]] std::int64_t watched_bytes() const {
    if (state == State::checkpointed) return 0;
    return std::min(limit_bytes, held_bytes + (state == State::stalled ? 0 : own_margin_bytes()));
  }

  // What the sandbox holds, or may soon hold: a busy sandbox with its whole limit can fill it before the next
  // measurement.
  [[nodiscard]] std::int64_t used_bytes() const {
    if (state == State::checkpointed) return 0;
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
  bool do_runs_wait = false;     // Whether runs are waiting for memory.
  std::int64_t run_bytes = 0;    // What the largest of those runs needs.
};

enum class MemoryOrder : std::uint8_t {
  none,
  reserve_whole,  // Reserve the sandbox's whole limit.
  shrink,         // Begin to watch the sandbox, which frees the unused part of its limit.
  extend_margin,  // Thaw or wake a sandbox with a new margin, because the host has no room for its whole limit.
  start_watched,  // Start a waiting call with the sandbox still watched, for the same reason.
  checkpoint,
};

// Returns one order for each claim. The position in `claims` decides both which waiting sandbox gets room first, and
// which other sandbox gives room up first.
[[nodiscard]] std::vector<MemoryOrder> plan_memory(std::vector<MemoryClaim> claims, MemoryRoom room);

}  // namespace sandfleet
