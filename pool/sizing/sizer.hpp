#pragma once

#include <optional>

#include "core/template.hpp"
#include "pool/sizing/daily_cycle.hpp"
#include "pool/sizing/hints.hpp"
#include "pool/sizing/miss_price.hpp"
#include "pool/sizing/period_detector.hpp"
#include "pool/sizing/rank_model.hpp"
#include "pool/sizing/target.hpp"
#include "pool/sizing/timetable.hpp"
#include "pool/sizing/traffic.hpp"

namespace sandfleet {

struct SizingGoal {
  int warm_min = 0;
  int warm_max = 0;
  double hit_target = kDefaultHitTarget;
  // The pool may be one of thousands that get a few runs each, so a few runs are no reason to stay warm for long.
  bool is_on_demand = false;
};

// Decides one pool's target from that pool's past traffic alone. docs/pools.md gives the method.
//
// In the daemon each pool that is in use has a Sizer, and `learned` and `resume` carry its state over a restart. A
// simulation owns one for a replay. The owner reports what happens, and calls `decide` after arrivals and at each whole
// second. The times that it passes must never go back.
class Sizer {
 public:
  Sizer(SizingGoal goal, WallTime now);

  void set_goal(SizingGoal goal);

  // Reports how long a sandbox took to become ready.
  void started_in(Duration time);
  // Makes the next measured start time replace the mean so far.
  void expect_other_start_time() { starts_ = std::min(starts_, 1e-9); }
  void arrival(bool is_hit, WallTime now);
  void hint(int runs, Duration within, WallTime now);

  // Reports whether the pool is being kept below its target. Misses are then not the forecast's fault, and do not raise
  // the learned price of a miss.
  void set_held_down(bool is_held_down) { is_held_down_ = is_held_down; }

  // Takes it that runs have stopped, until the next one arrives.
  void stop_waiting_for_runs() { is_waiting_for_runs_ = false; }

  // Updates `target`. Cheap if no run has arrived since the last call in the same second.
  void decide(WallTime now);

  [[nodiscard]] Target target() const;
  [[nodiscard]] const SizingGoal& goal() const { return goal_; }
  [[nodiscard]] const Forecast& forecast() const { return forecast_; }
  [[nodiscard]] std::int64_t hinted_runs() const { return hints_.runs(); }
  [[nodiscard]] std::optional<Duration> start_time() const;

  // Over the last 1,000 runs or so.
  [[nodiscard]] std::optional<double> hit_rate() const;

  // The seconds of waiting that the pool's `nth` sandbox saves in each second. Pools compete for room by this value.
  [[nodiscard]] double worth_of(int nth) const;

  // Whether the pool is on demand, and has had only a few runs.
  [[nodiscard]] bool is_barely_used() const;

  // A count of the last 1,000 runs or so, which halves with each day since the last run.
  [[nodiscard]] double recent_use() const;

  // Empty if there is nothing worth saving.
  [[nodiscard]] Learned learned() const;

  // Takes over saved learned traffic. A list that is missing or of another size is learned anew.
  void resume(const Learned& learned);

 private:
  // The lead time: how long a start takes, and so how far ahead the forecast must look.
  [[nodiscard]] Duration lead() const;
  [[nodiscard]] bool awaits_first_start() const;
  [[nodiscard]] bool has_stopped() const;
  void advance(WallTime now);
  void update_forecast();
  void update_size();
  void visit(const LearnedVisitor& visitor);

  SizingGoal goal_;
  WallTime now_;
  Traffic traffic_;
  PeriodDetector periods_;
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
  bool is_waiting_for_runs_ = true;

  Forecast forecast_;
  TargetReason basis_ = TargetReason::forecast;
  std::optional<WallTime> decided_at_;
  bool has_new_arrival_ = false;
  int wanted_ = 0;  // The best size for the forecast. One above warm_max if that is the limit.
  int kept_ = 0;    // The size to hold. It stays above `wanted_` while spare sandboxes are being used up.
  std::optional<WallTime> too_many_since_;
  std::optional<WallTime> first_run_at_;
};

}  // namespace sandfleet
