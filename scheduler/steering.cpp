#include "scheduler/steering.hpp"

#include <algorithm>

namespace sandfleet {

void Steering::begin_replacing(std::size_t outdated, WallTime now) {
  sizer_.expect_other_start_time();
  outdated_ = outdated;
  replacing_since_ = now;
  steps_done_ = outdated > 1 ? 1 : kReplacementSteps;
}

void Steering::decide(WallTime now) {
  sizer_.decide(now);
  if (!is_replacing()) return;
  steps_done_ =
      static_cast<int>(std::min<std::int64_t>(kReplacementSteps, 1 + ((now - replacing_since_) / kReplacementStep)));
}

void Steering::set_share(std::optional<Target> share) {
  share_ = share;
  sizer_.set_held_down(share || is_replacing());
}

std::size_t Steering::outdated_to_leave() const {
  return outdated_ * (kReplacementSteps - steps_done_) / kReplacementSteps;
}

Target Steering::wanted() const {
  const Target full = sizer_.target();
  const int part = ((full.size * steps_done_) + kReplacementSteps - 1) / kReplacementSteps;
  return part < full.size ? Target{part, TargetReason::replacing} : full;
}

}  // namespace sandfleet
