#pragma once

#include "core/time.hpp"

namespace sandfleet {

// Exponential backoff for a pool whose sandboxes fail to start. Each pool has its own, and one success resets it.
class StartBackoff {
 public:
  explicit StartBackoff(Duration longest_delay = std::chrono::seconds(10)) : longest_delay_(longest_delay) {}

  // The failures in a row so far. Note it when a start begins and pass it to `failed`, so that a batch of starts that
  // fail together counts as one failure.
  [[nodiscard]] int streak() const { return streak_; }

  void failed(int streak_at_start, Instant now);
  void succeeded() { *this = StartBackoff(longest_delay_); }

  [[nodiscard]] Instant retry_at() const { return retry_at_; }

  // How many more starts may begin now. While starts are failing, only one at a time probes for recovery.
  [[nodiscard]] int allowance(int starting, Instant now) const;

  // Whether starts have failed so often that a run should be told, instead of waiting for the next try.
  [[nodiscard]] bool is_persistent() const { return streak_ >= 3; }

 private:
  Duration longest_delay_;
  int streak_ = 0;
  Instant retry_at_;
};

}  // namespace sandfleet
