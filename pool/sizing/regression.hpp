#pragma once

#include <array>
#include <cstddef>

#include "pool/sizing/learned.hpp"

namespace sandfleet {

inline constexpr std::size_t kFeatureCount = 17;
using Features = std::array<double, kFeatureCount>;

// A linear predictor that learns from one observation at a time, as an extended Kalman filter. It tracks how uncertain
// each weight is, so it needs far fewer runs than gradient descent would. A RankModel owns three.
class Regression {
 public:
  struct Evidence {
    double score = 0;        // The slope of the log-likelihood at the prediction.
    double information = 0;  // The log-likelihood's curvature there.
  };

  // Each run that is learned from adds `drift` times the prior variance, so that the weights keep following traffic
  // that changes.
  Regression(const Features& weights, const Features& variances, double drift);

  [[nodiscard]] double predict(const Features& features) const;
  [[nodiscard]] double variance(const Features& features) const;

  void learn(const Features& features, Evidence evidence, double runs);

  void visit(const std::string& name, const LearnedVisitor& visitor);

 private:
  [[nodiscard]] Features covariance_times(const Features& features) const;

  Features weights_;
  Features prior_variances_;
  double drift_;
  std::array<double, kFeatureCount * kFeatureCount> covariance_{};
};

}  // namespace sandfleet
