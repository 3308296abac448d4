#pragma once

#include <cstdint>
#include <deque>

#include "core/time.hpp"
#include "pool/sizing/forecast.hpp"
#include "pool/sizing/regression.hpp"

namespace sandfleet {

// The state of the traffic at one moment.
struct Situation {
  Features features{};
  double long_rate = 0;  // What the forecast of the rate is relative to.
  double calm_rate = 0;  // Surprises come at a small part of this, however quiet it seems.
};

// Forecasts the rate and the ranks of runs one start time ahead, and learns from each forecast when its time has come.
class RankModel {
 public:
  // What is believed of each feature before any run.
  struct Prior {
    Features rate_weights{};
    Features variances{};
  };

  explicit RankModel(const Prior& prior);

  void advance(WallTime now, Duration lead);
  void arrival(WallTime now, Duration lead);

  // It holds until the next one is made, or until `pause`.
  [[nodiscard]] Forecast forecast(const Situation& situation, WallTime now, Duration lead);
  void pause() { open_.clear(); }

  void visit(const LearnedVisitor& visitor);

 private:
  struct OpenForecast {
    WallTime made_at;
    std::int64_t runs_before = 0;
    Situation situation;
    RankSpread ranks;
    double runs = 0;
    Regression::Evidence of_mean;
    Regression::Evidence of_deviation;
  };

  [[nodiscard]] double rate_in(const Situation& situation) const;
  [[nodiscard]] RankSpread usual_ranks() const;
  void learn_usual_ranks(double rank, const RankSpread& forecast);
  void learn_from(const OpenForecast& forecast, Duration held);

  Regression rate_;
  Regression mean_;
  Regression deviation_;
  std::deque<OpenForecast> open_;
  std::int64_t runs_ = 0;

  // Of the roots of all ranks.
  double usual_count_ = 0;
  double usual_mean_ = 0;
  double usual_variance_ = 1;
  double surprise_share_ = 0.1;

  // Their ratio is how many runs come as one event, and so count only once as evidence.
  double runs_seen_ = 1;
  double runs_squared_ = 1;
};

}  // namespace sandfleet
