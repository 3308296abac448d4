#pragma once

#include <stop_token>

#include "async/clock.hpp"

namespace sandfleet {

// A stop token that fires `time` after the token `after` does, which gives work a grace period. If `after` has fired
// already, the time counts from construction. Destroying the object cancels the pending stop.
class DelayedStop {
 public:
  DelayedStop(Clock& clock, const std::stop_token& after, Duration time)
      : alarm_(clock.make_alarm([this] { stop_.request_stop(); })),
        on_stop_(after, [this, &clock, time] { alarm_->set(clock.now() + time); }) {}

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }
  [[nodiscard]] bool is_over() const { return stop_.stop_requested(); }

 private:
  std::stop_source stop_;
  std::unique_ptr<Alarm> alarm_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace sandfleet
