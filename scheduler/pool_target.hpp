#pragma once

#include <optional>

#include "pool/sizing/sizer.hpp"

namespace sandfleet {

// A pool's part among those of its template. Only the first choice keeps `warm_min`.
enum class PoolRole : std::uint8_t { first_choice, reserve, drained, probing };

// The target of one live pool: its sizer's, as far as a replacement under way and its share of the host allow.
class PoolTarget {
 public:
  // Outdated sandboxes leave, and their successors start, in this many steps. All at once, they would slow live runs.
  static constexpr int kReplacementSteps = 8;
  static constexpr Duration kReplacementStep = std::chrono::milliseconds(250);

  PoolTarget(const Template& spec, WallTime now) : goal_(goal_of(spec)), sizer_(goal_, now) {}

  [[nodiscard]] Sizer& sizer() { return sizer_; }
  [[nodiscard]] const Sizer& sizer() const { return sizer_; }

  void follow(const Template& spec);
  void set_role(PoolRole role);
  [[nodiscard]] PoolRole role() const { return role_; }
  void begin_replacing(std::size_t outdated, WallTime now);
  void decide(WallTime now);
  void set_share(std::optional<Target> share);

  [[nodiscard]] bool is_replacing() const { return steps_done_ < kReplacementSteps; }
  [[nodiscard]] std::size_t outdated_to_leave() const;

  // Before the pools compete, and after. The pool's zygotes may have `added` to what is wanted.
  [[nodiscard]] Target wanted() const;
  [[nodiscard]] Target target(int added) const {
    return share_.value_or(Target{wanted().size + added, wanted().reason});
  }

 private:
  static SizingGoal goal_of(const Template& spec);
  void pass_on_goal();

  SizingGoal goal_;
  PoolRole role_ = PoolRole::first_choice;
  Sizer sizer_;
  std::optional<Target> share_;
  WallTime replacing_since_;
  int steps_done_ = kReplacementSteps;
  std::size_t outdated_ = 0;
};

}  // namespace sandfleet
