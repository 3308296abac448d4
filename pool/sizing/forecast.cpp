#include "pool/sizing/forecast.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sandfleet {
namespace {

// A miss takes no sandbox from the pool, which helps the runs behind it. So in steady traffic one more sandbox saves
// only a part of the misses at its rank. This is the least that such a part is taken to be.
constexpr double kLeastShareSaved = 0.3;

}  // namespace

double RankSpread::edge(double rank) const { return rank < 1 ? -30 : (std::sqrt(rank + 0.5) - mean) / deviation; }

double RankSpread::share_above(double rank) const { return std::erfc(edge(rank) / std::numbers::sqrt2) / 2; }

int Forecast::best_size(double miss_price_s, int most) const {
  const auto misses_per_second = [this](int size) {
    return (expected.per_second * expected.ranks.share_above(size)) +
           (surprise.per_second * surprise.ranks.share_above(size));
  };
  int best = 0;
  double gain = 0;
  double best_gain = 0;
  double misses = per_second();
  for (int size = 0; size < most && gain + (miss_price_s * misses) > best_gain;) {
    // Large pools are searched in steps, which are small beside the random spread of a count of that size.
    const int step = std::clamp(static_cast<int>(std::sqrt(size) / 8), 1, most - size);
    size += step;
    const double saved = misses - misses_per_second(size);
    misses -= saved;
    const double idle = std::clamp(size - runs_in_lead(), 0.0, 1.0) * step;
    gain += (miss_price_s * saved * std::max(kLeastShareSaved, 1 - (runs_in_lead() / size))) - idle;
    if (gain <= best_gain) continue;
    best_gain = gain;
    best = size;
  }
  return best;
}

double Forecast::waiting_saved_by(int nth) const {
  const auto saved_from = [&](const Stream& stream) {
    const double usual_rank = std::max(1.0, stream.ranks.mean * stream.ranks.mean);
    return stream.per_second * lead_s / usual_rank * stream.ranks.share_above(nth - 1);
  };
  return std::min(1.0, saved_from(expected) + saved_from(surprise));
}

}  // namespace sandfleet
