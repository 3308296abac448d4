#include "pool/sizing/period_detector.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {
namespace {

using std::chrono::seconds;

constexpr std::int64_t kSearchEverySeconds = 8;
constexpr float kMemorySeconds = 4000;
constexpr float kLeastCorrelation = 0.25;
constexpr std::int64_t kLeastRepeats = 4;
constexpr std::int64_t kPeriodsAveraged = 32;

}  // namespace

PeriodDetector::PeriodDetector(WallTime now) : origin_(std::chrono::floor<seconds>(now)) {}

void PeriodDetector::advance(WallTime now, Duration lead) {
  if (now < origin_ + seconds(second_ + 1)) return;
  // Before the first run, skip ahead instead of working through empty seconds.
  if (second_ == 0 && counts_.front() == 0) origin_ = std::chrono::floor<seconds>(now);
  while (now >= origin_ + seconds(second_ + 1) && quiet_seconds_ < kKeptSeconds) {
    close_second();
    if (second_ % kSearchEverySeconds == 0) find_period(lead);
  }
  if (quiet_seconds_ >= kKeptSeconds) *this = PeriodDetector(now);

  expected_.reset();
  const std::int64_t first = std::chrono::floor<seconds>(lead).count();
  const std::int64_t end = std::chrono::ceil<seconds>(lead).count() + 1;
  if (period_ < end - 1 || period_ == 0) return;
  // Blend in the neighbouring seconds, because a timer may fire on either side of a whole second.
  const double neighbours = usual_count(first - 1, end - 1) + usual_count(first + 1, end + 1);
  expected_ = {.when_ready = (0.8 * usual_count(first, end)) + (0.1 * neighbours), .meanwhile = usual_count(1, end)};
}

// Works with the square roots of the counts, so that one large burst does not drown out the rest.
void PeriodDetector::close_second() {
  const float count = counts_[second_ % kKeptSeconds];
  quiet_seconds_ = count > 0 ? 0 : quiet_seconds_ + 1;
  ++second_;
  counts_[second_ % kKeptSeconds] = 0;

  const double root = std::sqrt(count);
  mean_root_ += (root - mean_root_) / static_cast<double>(std::min<std::int64_t>(second_, 1000));
  const auto deviation = static_cast<float>(root - mean_root_);
  std::shift_right(deviations_.begin(), deviations_.end(), 1);
  deviations_.front() = deviation;
  for (std::size_t lag = 0; lag < deviations_.size(); ++lag) autocovariance_[lag] += deviation * deviations_[lag];
}

// A true period correlates better than half of that period does, which is not so for a slow drift. Multiples of the
// period pass that test too, so a longer lag wins only if it is clearly stronger.
void PeriodDetector::find_period(Duration lead) {
  float best = 0;
  period_ = 0;
  const std::int64_t longest = std::min(kLongestPeriod, (second_ - 1) / kLeastRepeats);
  for (std::int64_t lag = std::max<std::int64_t>(2, (lead / seconds(1)) + 1); lag <= longest; ++lag) {
    const float strength = autocovariance_[lag] - std::max(0.0F, autocovariance_[lag / 2]);
    if (strength <= best * 1.3F) continue;
    best = strength;
    period_ = lag;
  }
  if (best < kLeastCorrelation * autocovariance_.front()) period_ = 0;
  for (float& value : autocovariance_)
    value = std::abs(value) < 1e-9F ? 0 : value * (1 - (kSearchEverySeconds / kMemorySeconds));
}

// The mean count a second from `ahead_from` to `ahead_to` seconds ahead, going by earlier periods.
double PeriodDetector::usual_count(std::int64_t ahead_from, std::int64_t ahead_to) const {
  double sum = 0;
  double terms = 0;
  for (std::int64_t back = period_; back <= kPeriodsAveraged * period_; back += period_) {
    if (back - ahead_from > std::min(second_, kKeptSeconds - 1)) break;
    if (back < ahead_to) continue;
    for (std::int64_t ahead = ahead_from; ahead < ahead_to; ++ahead, ++terms) {
      sum += counts_[(second_ + ahead - back) % kKeptSeconds];
    }
  }
  return sum / std::max(terms, 1.0);
}

}  // namespace sandfleet
