#pragma once

#include <array>
#include <cstddef>

#include "pool/sizing/learned.hpp"

namespace sandfleet {

inline constexpr std::size_t kFeatureCount = 17;
using Features = std::array<double, kFeatureCount>;

// A linear predictor that learns from one observation at a time, as an extended Kalman filter. It knows how sure it is
// of each weight, so it learns from far fewer runs than gradient descent would.
class Regression {
 public:
  struct Evidence {
    double score = 0;        // The slope of the log-likelihood at the prediction.
    double information = 0;  // Its curvature.
  };

  // Each run that is learned from adds `drift` times the prior variance, so that it follows traffic that changes.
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
