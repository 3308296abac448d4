#pragma once

#include <algorithm>
#include <deque>

#include "core/time.hpp"

namespace sandfleet {

// Keeps creations within a plan's rate, and backs off when the provider throttles them. The CloudSite owns it.
class StartPace {
 public:
  // Allows `most` creations in each `window`. The window is stretched a little, as requests bunch up on their way.
  StartPace(double most, Duration window)
      : most_(static_cast<int>(std::min(most, 1e9))),
        window_(window + std::min<Duration>(window / 10, std::chrono::seconds(1))) {}

  [[nodiscard]] int allowed(Instant now) const {
    if (now < blocked_until_) return 0;
    const auto recent = static_cast<int>(starts_.end() - std::ranges::upper_bound(starts_, now - window_));
    // After a refusal, one creation at a time finds out whether there is room again.
    return std::min(most_ - recent, refusals_ > 0 ? 1 : most_);
  }

  [[nodiscard]] Instant next_at() const {
    return std::max(blocked_until_, std::ssize(starts_) < most_ ? Instant() : *(starts_.end() - most_) + window_);
  }

  void note_start(Instant now) {
    while (!starts_.empty() && starts_.front() <= now - window_) starts_.pop_front();
    starts_.push_back(now);
    if (refusals_ > 0) blocked_until_ = now + pause();
  }

  // Refusals of creations that were sent together count as one refusal.
  void note_refusal(Instant sent, Duration retry_after, Instant now) {
    if (sent >= last_refusal_) ++refusals_;
    last_refusal_ = now;
    blocked_until_ = now + (retry_after > Duration(0) ? retry_after : pause());
  }

  void note_success(Instant sent) {
    if (sent < last_refusal_) return;
    refusals_ = 0;
    blocked_until_ = {};
  }

 private:
  [[nodiscard]] Duration pause() const { return std::chrono::seconds(1 << std::clamp(refusals_ - 1, 0, 3)); }

  int most_;
  Duration window_;
  std::deque<Instant> starts_;
  Instant blocked_until_;
  Instant last_refusal_;
  int refusals_ = 0;
};

}  // namespace sandfleet
