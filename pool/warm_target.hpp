#pragma once

#include "core/time.hpp"

namespace sandfleet {

// How many unused sandboxes a pool should have, ready or starting. It doubles on a miss, and at the end of each
// window without one gives back half of those that were never needed.
class WarmTarget {
 public:
  static constexpr Duration kWindow = std::chrono::seconds(30);

  WarmTarget(int least, int most, Instant now);

  [[nodiscard]] int value() const { return target_; }

  // A run arrived and found `ready` sandboxes.
  void arrival(int ready, Instant now);

  void tick(Instant now);

 private:
  void begin_window(Instant now);

  int least_;
  int most_;
  int target_;
  int never_needed_ = 0;
  Instant window_end_;
};

}  // namespace sandfleet
