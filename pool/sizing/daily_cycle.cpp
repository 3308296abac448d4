#include "pool/sizing/daily_cycle.hpp"

#include <algorithm>

namespace sandfleet {
namespace {

std::int64_t minute_of(WallTime time) { return time.time_since_epoch() / std::chrono::minutes(1); }

}  // namespace

void DailyCycle::advance(WallTime now) {
  const std::int64_t reached = minute_of(now);
  for (std::int64_t each = std::max(minute(), reached - kKeptMinutes) + 1; each <= reached; ++each) {
    counts_[each % kKeptMinutes] = 0;
  }
  minute_ = static_cast<double>(reached);
}

double DailyCycle::surge_at(WallTime time) const {
  const double yesterday = surge_in(minute_of(time) - kDayMinutes);
  return yesterday > 0 ? std::min(yesterday, surge_in(minute_of(time) - (2 * kDayMinutes))) : 0;
}

// A surge is a minute with over four times the runs of the calm minutes before it, plus 10 to rule out chance.
double DailyCycle::surge_in(std::int64_t past_minute) const {
  const auto count_in = [this](std::int64_t each) { return each < 0 ? 0 : counts_[each % kKeptMinutes]; };
  const double coming = std::max(count_in(past_minute), count_in(past_minute + 1));
  double calm = 0;
  for (std::int64_t back = 2; back < kCalmMinutes + 2; ++back) calm += count_in(past_minute - back) / kCalmMinutes;
  return coming > 10 + (4 * calm) ? coming / 60 : 0;
}

void DailyCycle::visit(const LearnedVisitor& visitor) {
  visitor("minute", {&minute_, 1});
  visitor("runs_by_minute", counts_);
  minute_ = std::clamp(minute_, 0.0, 1e9);
}

}  // namespace sandfleet
