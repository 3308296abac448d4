#pragma once

namespace sandfleet {

// A run's rank is its place among the runs that arrive within one start time, itself the last. It finds a sandbox
// ready if the pool had that many, ready or starting, one start time before. Ranks' roots are about normal.
struct RankSpread {
  double mean = 1;
  double deviation = 1;

  // How many deviations the upper edge of `rank` lies above the mean.
  [[nodiscard]] double edge(double rank) const;
  [[nodiscard]] double share_above(double rank) const;
  [[nodiscard]] double share_at(double rank) const { return share_above(rank - 1) - share_above(rank); }
};

// The runs that a sandbox would be ready for if it were started now.
struct Forecast {
  struct Stream {
    double per_second = 0;
    RankSpread ranks;
  };

  Stream expected;  // As the present state of the traffic suggests.
  Stream surprise;  // As at any other time.
  double lead_s = 0;

  [[nodiscard]] double per_second() const { return expected.per_second + surprise.per_second; }
  [[nodiscard]] double runs_in_lead() const { return per_second() * lead_s; }

  // The size that costs least, if a miss is as bad as `miss_price_s` seconds of one idle sandbox.
  [[nodiscard]] int best_size(double miss_price_s, int most) const;

  // The seconds of waiting that the pool's `nth` sandbox saves in each second: from 0 to 1, and falling with `nth`.
  [[nodiscard]] double waiting_saved_by(int nth) const;
};

}  // namespace sandfleet
