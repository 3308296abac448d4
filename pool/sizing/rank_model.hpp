#pragma once

#include <cstdint>
#include <deque>

#include "core/time.hpp"
#include "pool/sizing/forecast.hpp"
#include "pool/sizing/regression.hpp"

namespace sandfleet {

// The state of the traffic at one moment, which is the input of a forecast.
struct TrafficState {
  Features features{};
  double long_rate = 0;  // The rate over the longest span. The rate is forecast as a multiple of it.
  double calm_rate = 0;  // However quiet the traffic seems, surprises are expected at a small part of this rate.
};

// The part of a Sizer that forecasts the rate and the ranks of runs one start time (`lead`) ahead. It keeps each
// forecast until that time has come, and then learns from what really happened.
class RankModel {
 public:
  // The prior weights of the features, and how uncertain each is before any run has been seen.
  struct Prior {
    Features rate_weights{};
    Features variances{};
  };

  explicit RankModel(const Prior& prior);

  void advance(WallTime now, Duration lead);
  void arrival(WallTime now, Duration lead);

  // The forecast stays in force, and is learned from, until the next one is made or `pause` is called.
  [[nodiscard]] Forecast forecast(const TrafficState& state, WallTime now, Duration lead);
  void pause() { open_.clear(); }

  void visit(const LearnedVisitor& visitor);

 private:
  // A forecast that has yet to be learned from, with the evidence gathered for it so far.
  struct OpenForecast {
    WallTime made_at;
    std::int64_t runs_before = 0;
    TrafficState state;
    RankSpread ranks;
    double runs = 0;
    Regression::Evidence of_mean;
    Regression::Evidence of_deviation;
  };

  [[nodiscard]] double rate_in(const TrafficState& state) const;
  [[nodiscard]] RankSpread usual_ranks() const;
  void learn_usual_ranks(double rank, const RankSpread& forecast);
  void learn_from(const OpenForecast& forecast, Duration held);

  Regression rate_;
  Regression mean_;
  Regression deviation_;
  std::deque<OpenForecast> open_;
  std::int64_t runs_ = 0;

  // The distribution of the square roots of all recent ranks, whatever was forecast.
  double usual_count_ = 0;
  double usual_mean_ = 0;
  double usual_variance_ = 1;
  double surprise_share_ = 0.1;

  // `runs_squared_ / runs_seen_` estimates how many runs come together as one event. Such runs count only once as
  // evidence.
  double runs_seen_ = 1;
  double runs_squared_ = 1;
};

}  // namespace sandfleet
