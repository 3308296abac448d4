#include "scheduler/pools/pool_target.hpp"

#include <algorithm>
#include <utility>

namespace sandfleet {

void PoolTarget::ensure_sizer(WallTime now) {
  if (has_sizer()) return;
  sizer_ = std::make_unique<Sizer>(goal_, now);
  pass_on_goal();
}

void PoolTarget::set_goal(SizingGoal goal) {
  goal_ = goal;
  pass_on_goal();
}

void PoolTarget::set_role(PoolRole role) {
  if (std::exchange(role_, role) != role) pass_on_goal();
}

void PoolTarget::pass_on_goal() {
  SizingGoal goal = goal_;
  if (role_ != PoolRole::first_choice) goal.warm_min = 0;
  if (has_sizer()) sizer().set_goal(goal);
}

void PoolTarget::begin_replacing(std::size_t outdated, WallTime now) {
  if (has_sizer()) sizer().expect_other_start_time();
  outdated_ = outdated;
  replacing_since_ = now;
  steps_done_ = outdated > 1 ? 1 : kReplacementSteps;
}

void PoolTarget::decide(WallTime now) {
  sizer().decide(now);
  if (!is_replacing()) return;
  steps_done_ =
      static_cast<int>(std::min<std::int64_t>(kReplacementSteps, 1 + ((now - replacing_since_) / kReplacementStep)));
}

void PoolTarget::set_share(std::optional<Target> share) {
  share_ = share;
  sizer().set_held_down(share || is_replacing() || role_ == PoolRole::drained || role_ == PoolRole::probing);
}

std::size_t PoolTarget::outdated_to_leave() const {
  return outdated_ * (kReplacementSteps - steps_done_) / kReplacementSteps;
}

Target PoolTarget::wanted() const {
  if (role_ == PoolRole::probing) return {1, TargetReason::probing};
  const Target full = sizer().target();
  const bool is_spare = role_ == PoolRole::drained || (role_ == PoolRole::reserve && full.size == 0);
  if (is_spare) return {0, TargetReason::placed_elsewhere};
  const int part = ((full.size * steps_done_) + kReplacementSteps - 1) / kReplacementSteps;
  return part < full.size ? Target{part, TargetReason::replacing} : full;
}

}  // namespace sandfleet
