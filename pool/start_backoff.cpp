#include "pool/start_backoff.hpp"

#include <algorithm>
#include <limits>

namespace sandfleet {
namespace {

constexpr Duration kFirstDelay = std::chrono::milliseconds(50);

}  // namespace

void StartBackoff::failed(int streak_at_start, Instant now) {
  if (streak_at_start < streak_) return;
  retry_at_ = now + std::min(longest_delay_, kFirstDelay * (1 << std::min(streak_, 16)));
  ++streak_;
}

int StartBackoff::allowance(int starting, Instant now) const {
  if (streak_ == 0) return std::numeric_limits<int>::max();
  return now >= retry_at_ && starting == 0 ? 1 : 0;
}

}  // namespace sandfleet
