#pragma once

#include <stop_token>

#include "async/clock.hpp"

namespace sandfleet {

// A stop that comes some time after another, or after its own making if that is later.
class Grace {
 public:
  Grace(Clock& clock, const std::stop_token& after, Duration time)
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
