#include "pool/sizing/rank_model.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sandfleet {
namespace {

constexpr double kRateVarianceScale = 0.05;
constexpr double kMeanVarianceScale = 0.06;
constexpr double kDeviationVarianceScale = 0.02;
constexpr double kRateDrift = 2e-6;
constexpr double kMeanDrift = 1e-5;
constexpr double kDeviationDrift = 3e-4;
constexpr double kFirstDeviation = 0.45;
constexpr double kLeastSurpriseShare = 0.07;
constexpr double kSurpriseLearningRate = 0.02;
constexpr double kSurprisesInCalm = 0.045;
constexpr int kForecastsPerLead = 64;  // Bounds the number of open forecasts at any rate of runs.

Features scaled(Features values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

// Bounded, so that no traffic can make a forecast overflow.
double factor_from(double logarithm) { return std::exp(std::clamp(logarithm, -20.0, 10.0)); }

double normal_density(double z) { return std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2; }

void add(Regression::Evidence& evidence, double score) {
  evidence.score += score;
  evidence.information += score * score;
}

Regression::Evidence weighted(Regression::Evidence evidence, double weight) {
  return {evidence.score * weight, evidence.information * weight};
}

}  // namespace

RankModel::RankModel(const Prior& prior)
    : rate_(prior.rate_weights, scaled(prior.variances, kRateVarianceScale), kRateDrift),
      mean_({}, scaled(prior.variances, kMeanVarianceScale), kMeanDrift),
      deviation_({}, scaled(prior.variances, kDeviationVarianceScale), kDeviationDrift) {}

double RankModel::rate_in(const TrafficState& state) const {
  return state.long_rate * factor_from(rate_.predict(state.features));
}

RankSpread RankModel::usual_ranks() const {
  return {usual_mean_, (std::sqrt(std::max(0.0, usual_variance_)) * 0.87) + 0.1};
}

Forecast RankModel::forecast(const TrafficState& state, WallTime now, Duration lead) {
  const Features& features = state.features;
  const double rate = rate_in(state);
  RankSpread ranks{.mean = std::sqrt(1 + (rate * to_seconds(lead))) * factor_from(mean_.predict(features)),
                   .deviation = std::max(0.02, kFirstDeviation * factor_from(deviation_.predict(features)))};

  if (open_.empty() || now - open_.back().made_at >= lead / kForecastsPerLead) open_.push_back({.made_at = now});
  OpenForecast& open = open_.back();
  if (open.made_at == now) open.runs_before = runs_;
  open.state = state;
  open.ranks = ranks;

  // Uncertainty about the mean widens the spread that the pool must cover.
  ranks.deviation = std::hypot(ranks.deviation, ranks.mean * std::sqrt(0.4 * mean_.variance(features)));
  return {.expected = {rate * (1 - surprise_share_), ranks},
          .surprise = {(rate * surprise_share_) + (kSurprisesInCalm * state.calm_rate), usual_ranks()},
          .lead_s = to_seconds(lead)};
}

void RankModel::advance(WallTime now, Duration lead) {
  for (; open_.size() > 1 && open_[1].made_at + lead <= now; open_.pop_front()) {
    learn_from(open_[0], open_[1].made_at - open_[0].made_at);
  }
}

void RankModel::arrival(WallTime now, Duration lead) {
  ++runs_;
  if (open_.empty() || open_.front().made_at + lead > now) return;
  OpenForecast& open = open_.front();
  const auto rank = static_cast<double>(runs_ - open.runs_before);
  const RankSpread& ranks = open.ranks;
  ++open.runs;
  learn_usual_ranks(rank, ranks);

  // Only high ranks cause misses. So a rank below the middle counts only as "somewhere below the middle" (it is
  // censored), which makes the model fit the upper tail better.
  const double middle = std::floor((ranks.mean * ranks.mean) - 0.5);
  double low = ranks.edge(rank <= middle ? 0 : rank - 1);
  double high = ranks.edge(std::max(rank, middle));
  // An outlier counts as four deviations above the mean, so that it cannot dominate the fit.
  const double excess = std::max(0.0, low - 4);
  low -= excess;
  high -= excess;
  const double chance =
      std::max(1e-12, (std::erfc(low / std::numbers::sqrt2) - std::erfc(high / std::numbers::sqrt2)) / 2);
  add(open.of_mean, (normal_density(low) - normal_density(high)) / chance * ranks.mean / ranks.deviation);
  add(open.of_deviation, ((low * normal_density(low)) - (high * normal_density(high))) / chance);
}

void RankModel::learn_usual_ranks(double rank, const RankSpread& forecast) {
  usual_count_ = std::min(usual_count_ + 1, 3000.0);
  const double off = std::sqrt(rank) - usual_mean_;
  usual_mean_ += off / usual_count_;
  usual_variance_ += ((off * (std::sqrt(rank) - usual_mean_)) - usual_variance_) / (usual_count_ + 1);

  const double as_surprise = surprise_share_ * usual_ranks().share_at(rank);
  const double as_expected = (1 - surprise_share_) * forecast.share_at(rank);
  const double chance_of_surprise = as_surprise / (as_surprise + as_expected + 1e-300);
  surprise_share_ =
      std::clamp(std::lerp(surprise_share_, chance_of_surprise, kSurpriseLearningRate), kLeastSurpriseShare, 0.9);
}

void RankModel::learn_from(const OpenForecast& forecast, Duration held) {
  const Features& features = forecast.state.features;
  const double runs = forecast.runs;
  const double expected = rate_in(forecast.state) * to_seconds(held);
  const double events_per_run = runs_seen_ / runs_squared_;
  rate_.learn(features, weighted({runs - expected, std::max(expected, (expected + runs) / 2)}, events_per_run),
              runs * events_per_run);
  if (runs == 0) return;

  // Runs within one start time of each other have nearly the same rank, so together they are little more evidence than
  // one run.
  const double weight = 1 / std::max(1.0, 0.75 * forecast.ranks.mean * forecast.ranks.mean);
  mean_.learn(features, weighted(forecast.of_mean, weight), runs * weight);
  deviation_.learn(features, weighted(forecast.of_deviation, weight), runs * weight);
  runs_seen_ = (runs_seen_ * 0.999) + runs;
  runs_squared_ = std::max(runs_seen_, (runs_squared_ * 0.999) + (runs * runs / (1 + expected)));
}

void RankModel::visit(const LearnedVisitor& visitor) {
  rate_.visit("rate", visitor);
  mean_.visit("rank_mean", visitor);
  deviation_.visit("rank_deviation", visitor);
  visitor("usual_rank_count", {&usual_count_, 1});
  visitor("usual_rank_mean", {&usual_mean_, 1});
  visitor("usual_rank_variance", {&usual_variance_, 1});
  visitor("surprise_share", {&surprise_share_, 1});
  visitor("runs_seen", {&runs_seen_, 1});
  visitor("runs_squared", {&runs_squared_, 1});
}

}  // namespace sandfleet
