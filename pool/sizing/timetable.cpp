#include "pool/sizing/timetable.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {

void Timetable::arrival(WallTime now, double silence_s, Duration lead) {
  if (silence_s >= kLeastSilenceS || peaks_[0] == 0) {
    onsets_s_ = {to_seconds(now.time_since_epoch()), onsets_s_[0], onsets_s_[1]};
    peaks_ = {0, peaks_[0], peaks_[1]};
  }
  if (const Duration age = now - stretch_began_; age >= lead) {
    counts_ = {0, age < 2 * lead ? counts_[0] : 0};
    stretch_began_ = now;
  }
  peaks_[0] = std::max(peaks_[0], ++counts_[0] + counts_[1]);
}

std::optional<double> Timetable::peak_around(WallTime time) const {
  const double interval_s = onsets_s_[0] - onsets_s_[1];
  const double slack_s = 2 + (interval_s / 500);
  const double late_s = to_seconds(time.time_since_epoch()) - (onsets_s_[0] + interval_s);
  // Bursts of under three runs are ignored, because they too often fall at even intervals by chance.
  if (std::min(peaks_[0], peaks_[1]) < 3 || late_s > 4 * slack_s) return std::nullopt;
  const bool is_regular = peaks_[2] >= 3 && std::abs(onsets_s_[1] - onsets_s_[2] - interval_s) <= slack_s;
  if (late_s < -2 * slack_s) return is_regular ? std::optional(0.0) : std::nullopt;
  // Two bursts are reason enough to prepare for a third. Emptying the pool between bursts, above, takes three.
  return is_regular || peaks_[2] == 0 ? std::optional(std::ranges::max(peaks_)) : std::nullopt;
}

void Timetable::visit(const LearnedVisitor& visitor) {
  visitor("burst_onsets_s", onsets_s_);
  visitor("burst_peaks", peaks_);
}

}  // namespace sandfleet
