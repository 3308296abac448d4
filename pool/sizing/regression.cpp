#include "pool/sizing/regression.hpp"

#include <algorithm>
#include <numeric>

namespace sandfleet {
namespace {

double dot(const Features& one, const Features& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

}  // namespace

Regression::Regression(const Features& weights, const Features& variances, double drift)
    : weights_(weights), prior_variances_(variances), drift_(drift) {
  for (std::size_t row = 0; row < kFeatureCount; ++row) covariance_[row * (kFeatureCount + 1)] = variances[row];
}

double Regression::predict(const Features& features) const { return dot(weights_, features); }

double Regression::variance(const Features& features) const {
  return std::max(0.0, dot(covariance_times(features), features));
}

Features Regression::covariance_times(const Features& features) const {
  Features product{};
  for (std::size_t row = 0; row < kFeatureCount; ++row) {
    if (features[row] == 0) continue;
    for (std::size_t column = 0; column < kFeatureCount; ++column) {
      product[column] += covariance_[(row * kFeatureCount) + column] * features[row];
    }
  }
  return product;
}

void Regression::learn(const Features& features, Evidence evidence, double runs) {
  const Features gain = covariance_times(features);
  const double variance = dot(gain, features);
  if (variance <= 0) return;
  const double damping = 1 / (1 + (evidence.information * variance));
  // The quadratic approximation of the likelihood holds only nearby, so one observation moves the prediction by at most
  // 1.
  const double step = std::clamp(evidence.score * damping * variance, -1.0, 1.0) / variance;
  const double shrink = evidence.information * damping;
  for (std::size_t row = 0; row < kFeatureCount; ++row) {
    weights_[row] += gain[row] * step;
    for (std::size_t column = 0; column < kFeatureCount; ++column) {
      covariance_[(row * kFeatureCount) + column] -= gain[row] * gain[column] * shrink;
    }
    // Drift stops at the prior variance. Otherwise the variance of a feature that is always zero would grow without
    // end.
    double& own = covariance_[row * (kFeatureCount + 1)];
    own = std::max(own, std::min(prior_variances_[row], own + (drift_ * runs * prior_variances_[row])));
  }
}

void Regression::visit(const std::string& name, const LearnedVisitor& visitor) {
  visitor(name + "_weights", weights_);
  visitor(name + "_covariance", covariance_);
}

}  // namespace sandfleet
