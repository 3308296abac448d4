#pragma once

#include <functional>
#include <memory>

#include "async/clock.hpp"

namespace sandfleet {

// An alarm that many callers ask for, and that rings at the earliest time that any of them asked.
class EarliestAlarm {
 public:
  // `ring` must call `forget_requests`, or no later time can be asked for.
  EarliestAlarm(Clock& clock, std::function<void()> ring) : alarm_(clock.make_alarm(std::move(ring))) {}

  void ring_by(Instant when) {
    if (when >= due_) return;
    due_ = when;
    alarm_->set(when);
  }

  // The requests so far have been dealt with, so the next one sets the alarm whatever its time.
  void forget_requests() { due_ = Instant::max(); }

 private:
  std::unique_ptr<Alarm> alarm_;
  Instant due_ = Instant::max();
};

}  // namespace sandfleet
