#pragma once

namespace sandfleet {

// The distribution of runs' ranks.
//
// A run's rank is the number of runs that arrived within one start time up to and including it. The run finds a sandbox
// ready if the pool had at least that many, ready or starting, one start time earlier. The square roots of ranks are
// about normally distributed, so `mean` and `deviation` are those of the roots.
struct RankSpread {
  double mean = 1;
  double deviation = 1;

  // How many deviations the upper edge of `rank` lies above the mean.
  [[nodiscard]] double edge(double rank) const;
  [[nodiscard]] double share_above(double rank) const;
  [[nodiscard]] double share_at(double rank) const { return share_above(rank - 1) - share_above(rank); }
};

// The traffic expected one start time from now, which is when a sandbox that is started now would be ready.
struct Forecast {
  struct Stream {
    double per_second = 0;
    RankSpread ranks;
  };

  Stream expected;    // The runs that the present state of the traffic suggests.
  Stream surprise;    // The runs that come without warning. Their ranks are those of the traffic in general.
  double lead_s = 0;  // The lead time: how long a start takes.

  [[nodiscard]] double per_second() const { return expected.per_second + surprise.per_second; }
  [[nodiscard]] double runs_in_lead() const { return per_second() * lead_s; }

  // The pool size, up to `most`, that costs least if a miss is as bad as `miss_price_s` seconds of one idle sandbox.
  [[nodiscard]] int best_size(double miss_price_s, int most) const;

  // The seconds of waiting that the pool's `nth` sandbox saves in each second: from 0 to 1, and falling with `nth`.
  [[nodiscard]] double waiting_saved_by(int nth) const;
};

}  // namespace sandfleet
