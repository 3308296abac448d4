#include "pool/sizing/traffic_state.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {
namespace {

// Where each group of features begins.
constexpr std::size_t kConstant = 0;
constexpr std::size_t kTrends = 1;  // The logarithm of each span's rate over the next longer span's.
// A piecewise linear curve over the time since the last run.
constexpr std::size_t kSilence = kTrends + Traffic::kSpansS.size();
constexpr std::size_t kSilenceKnots = 7;
constexpr std::size_t kPeriodic = kSilence + kSilenceKnots;
static_assert(kPeriodic + 3 == kFeatureCount);

// Indices into Traffic::kSpansS.
constexpr std::size_t kTenSeconds = 2;
constexpr std::size_t kMinutes = 4;

}  // namespace

RankModel::Prior feature_prior() {
  RankModel::Prior prior;
  std::ranges::copy(std::array{0.0, 0.2, 0.5, 0.8, 1.0}, &prior.rate_weights[kTrends]);
  prior.rate_weights[kPeriodic] = 0.5;
  prior.variances[kConstant] = 3;
  std::fill(&prior.variances[kTrends], &prior.variances[kSilence], 0.15);
  std::fill(&prior.variances[kSilence], &prior.variances[kPeriodic], 0.6);
  std::fill(&prior.variances[kPeriodic], prior.variances.end(), 1.0);
  return prior;
}

TrafficState traffic_state_of(const Traffic& traffic, const PeriodDetector& periods, Duration lead) {
  const Traffic::Rates rates = traffic.rates();
  TrafficState state{.long_rate = rates.back(), .calm_rate = std::min(rates.back(), traffic.usual_rate())};
  Features& features = state.features;
  features[kConstant] = 1;
  for (std::size_t span = 0; span < rates.size(); ++span) {
    const double longer = span + 1 < rates.size() ? rates[span + 1] : traffic.usual_rate();
    features[kTrends + span] = std::log(rates[span] / longer);
  }

  // The knots are at about 0, 1, 3, 9, 27, 81 and 243 s.
  const double place = std::clamp(std::log((3 * traffic.silence_s()) + 1) / std::log(3), 0.0, kSilenceKnots - 1.001);
  const auto knot = static_cast<std::size_t>(place);
  features[kSilence + knot + 1] = place - static_cast<double>(knot);
  features[kSilence + knot] = 1 - features[kSilence + knot + 1];

  if (const auto& expected = periods.expected()) {
    const double mean = rates[kMinutes];
    features[kPeriodic] = std::log((expected->when_ready + (0.05 * mean)) / (1.05 * mean));
    features[kPeriodic + 1] =
        std::log((1 + (expected->meanwhile * to_seconds(lead))) / (1 + (mean * to_seconds(lead))));
    // In periodic traffic a recent lull means something different, so the lull gets a weight of its own there.
    features[kPeriodic + 2] = std::log(mean / rates[kTenSeconds]);
  }
  return state;
}

}  // namespace sandfleet
