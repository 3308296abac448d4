#pragma once

#include "core/time.hpp"

namespace sandfleet {

// Paces a pool's starts while they fail.
class StartBackoff {
 public:
  explicit StartBackoff(Duration longest_delay = std::chrono::seconds(10)) : longest_delay_(longest_delay) {}

  // The failures in a row so far. A start notes this when it begins, so that a batch which fails together counts once.
  [[nodiscard]] int streak() const { return streak_; }

  void failed(int streak_at_start, Instant now);
  void succeeded() { *this = StartBackoff(longest_delay_); }

  [[nodiscard]] Instant retry_at() const { return retry_at_; }

  // How many more starts may begin. While they fail, one at a time probes for recovery.
  [[nodiscard]] int allowance(int starting, Instant now) const;

  // Whether a run should be told of the failure, and not wait for the next try.
  [[nodiscard]] bool is_persistent() const { return streak_ >= 3; }

 private:
  Duration longest_delay_;
  int streak_ = 0;
  Instant retry_at_;
};

}  // namespace sandfleet
