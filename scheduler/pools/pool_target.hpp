#pragma once

#include <cassert>
#include <memory>
#include <optional>

#include "pool/sizing/sizer.hpp"

namespace sandfleet {

// A pool's role among the pools of its template, from most to least used.
enum class PoolRole : std::uint8_t {
  first_choice,  // Leases go here when they can. Only this role keeps `warm_min`.
  reserve,       // Takes what overflows, and keeps ready only what that traffic calls for.
  drained,       // On the operator's own site, while all work is placed in a cloud. Keeps nothing ready.
  probing,       // Its starts fail. One at a time is tried, to find out when they work again.
};

// How many sandboxes one pool should keep ready. The Sizer says what the traffic calls for, and this class lowers that
// for the pool's role, for a replacement under way and for the room at the site. Each Pool owns one.
class PoolTarget {
 public:
  // Outdated sandboxes leave, and their successors start, in this many steps. All at once, they would slow live runs.
  static constexpr int kReplacementSteps = 8;
  static constexpr Duration kReplacementStep = std::chrono::milliseconds(250);

  explicit PoolTarget(SizingGoal goal) : goal_(goal) {}

  // An active pool has a sizer, and most dormant ones have none. Without one, only the goal and the role may be used,
  // and `begin_replacing`.
  [[nodiscard]] bool has_sizer() const { return sizer_ != nullptr; }
  void ensure_sizer(WallTime now);
  void drop_sizer() { sizer_.reset(); }

  [[nodiscard]] Sizer& sizer() {
    assert(has_sizer());
    return *sizer_;
  }
  [[nodiscard]] const Sizer& sizer() const {
    assert(has_sizer());
    return *sizer_;
  }

  [[nodiscard]] const SizingGoal& goal() const { return goal_; }
  void set_goal(SizingGoal goal);
  void set_role(PoolRole role);
  [[nodiscard]] PoolRole role() const { return role_; }

  // Lets the sizer decide anew, and moves a replacement on.
  void decide(WallTime now);

  // Records the smaller size that the last refill could give the pool, or nothing if the pool got all that it wanted.
  void set_share(std::optional<Target> share);

  // A reload has left the pool with this many `outdated` sandboxes.
  void begin_replacing(std::size_t outdated, WallTime now);
  [[nodiscard]] bool is_replacing() const { return steps_done_ < kReplacementSteps; }

  // How many of the outdated sandboxes should not be stopped yet.
  [[nodiscard]] std::size_t outdated_to_leave() const;

  // The target before the pools compete for room.
  [[nodiscard]] Target wanted() const;

  // The target after they have. The pool's sub-pools may have `added` to what is wanted.
  [[nodiscard]] Target allowed(int added) const {
    return share_.value_or(Target{wanted().size + added, wanted().reason});
  }

 private:
  void pass_on_goal();

  SizingGoal goal_;
  PoolRole role_ = PoolRole::first_choice;
  std::unique_ptr<Sizer> sizer_;
  std::optional<Target> share_;
  WallTime replacing_since_;
  int steps_done_ = kReplacementSteps;
  std::size_t outdated_ = 0;
};

}  // namespace sandfleet
