#pragma once

#include <optional>

#include "core/template.hpp"
#include "pool/sizing/daily_cycle.hpp"
#include "pool/sizing/hints.hpp"
#include "pool/sizing/miss_price.hpp"
#include "pool/sizing/rank_model.hpp"
#include "pool/sizing/rhythm.hpp"
#include "pool/sizing/target.hpp"
#include "pool/sizing/timetable.hpp"
#include "pool/sizing/traffic.hpp"

namespace sandfleet {

struct SizingGoal {
  int warm_min = 0;
  int warm_max = 0;
  double hit_target = kDefaultHitTarget;
};

// Sizes one pool from its past alone, for the daemon and the simulation alike. docs/pools.md gives the method.
// Time may not go back. It should decide after arrivals, and at each whole second.
class Sizer {
 public:
  Sizer(SizingGoal goal, WallTime now);

  void set_goal(SizingGoal goal);

  // A sandbox took this long to become ready.
  void started_in(Duration time);
  // The next one measured replaces the mean so far.
  void expect_other_start_time() { starts_ = std::min(starts_, 1e-9); }
  void arrival(bool is_hit, WallTime now);
  void hint(int runs, Duration within, WallTime now);

  // The pool was given less than its target, so its misses are not the forecast's fault.
  void set_held_down(bool is_held_down) { is_held_down_ = is_held_down; }

  // Cheap if nothing has happened since the last call.
  void decide(WallTime now);

  [[nodiscard]] Target target() const;
  [[nodiscard]] const SizingGoal& goal() const { return goal_; }
  [[nodiscard]] const Forecast& forecast() const { return forecast_; }
  [[nodiscard]] std::int64_t hinted_runs() const { return hints_.runs(); }
  [[nodiscard]] std::optional<Duration> start_time() const;

  // Over the last 1,000 runs or so.
  [[nodiscard]] std::optional<double> hit_rate() const;

  // What the pool's `nth` sandbox is worth against those of other pools: seconds of waiting saved in each second.
  [[nodiscard]] double worth_of(int nth) const;

  [[nodiscard]] Learned learned() const;

  // A part that is missing or of another size is learned anew.
  void resume(const Learned& learned);

 private:
  [[nodiscard]] Duration lead() const;
  [[nodiscard]] bool has_stopped() const;
  void advance(WallTime now);
  void update_forecast();
  void update_size();
  void visit(const LearnedVisitor& visitor);

  SizingGoal goal_;
  WallTime now_;
  Traffic traffic_;
  Rhythm rhythm_;
  DailyCycle daily_;
  Timetable timetable_;
  RankModel model_;
  MissPrice price_;
  Hints hints_;
  double starts_ = 0;
  double start_s_ = 0;
  double recent_runs_ = 0;
  double recent_hits_ = 0;
  bool is_held_down_ = false;

  Forecast forecast_;
  TargetReason basis_ = TargetReason::forecast;
  std::optional<WallTime> decided_at_;
  bool has_news_ = false;
  int wanted_ = 0;
  int kept_ = 0;  // At least what is wanted, and more while spares are being used up.
  std::optional<WallTime> too_many_since_;
  std::optional<WallTime> first_run_at_;
};

}  // namespace sandfleet
