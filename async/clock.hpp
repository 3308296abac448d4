#pragma once

#include <functional>
#include <memory>

#include "core/time.hpp"

namespace sandfleet {

// A timer that calls its function on the event loop, once for each `set`. Setting the alarm again or destroying it
// cancels the pending call.
class Alarm {
 public:
  virtual ~Alarm() = default;
  virtual void set(Instant when) = 0;
};

// The source of all of the daemon's time and timers, so that a test can supply its own. A clock must outlive everything
// that is given a reference to it.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual WallTime wall_time() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) = 0;

  // These convert by the present offset between the two clocks, which changes when the system's date is set.
  [[nodiscard]] WallTime to_wall_time(Instant instant) const { return wall_time() + (instant - now()); }
  [[nodiscard]] Instant to_instant(WallTime time) const { return now() + (time - wall_time()); }

  // Calls `ring` after `delay`, unless the returned alarm is destroyed first.
  [[nodiscard]] std::unique_ptr<Alarm> after(Duration delay, std::function<void()> ring) {
    auto alarm = make_alarm(std::move(ring));
    alarm->set(now() + delay);
    return alarm;
  }
};

}  // namespace sandfleet
