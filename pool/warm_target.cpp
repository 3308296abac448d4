#include "pool/warm_target.hpp"

#include <algorithm>

namespace sandfleet {

WarmTarget::WarmTarget(int least, int most, Instant now) : least_(least), most_(most), target_(least) {
  begin_window(now);
}

void WarmTarget::arrival(int ready, Instant now) {
  if (ready > 0) {
    never_needed_ = std::min(never_needed_, ready - 1);
    return;
  }
  target_ = std::min(most_, std::max(1, 2 * target_));
  begin_window(now);
}

void WarmTarget::tick(Instant now) {
  if (now < window_end_) return;
  target_ = std::max(least_, target_ - ((never_needed_ + 1) / 2));
  begin_window(now);
}

void WarmTarget::begin_window(Instant now) {
  never_needed_ = target_;
  window_end_ = now + kWindow;
}

}  // namespace sandfleet
