#pragma once

#include <functional>
#include <memory>

#include "core/time.hpp"

namespace sandfleet {

// Calls back once for each `set`, on the event loop, unless it is set again or destroyed first.
class Alarm {
 public:
  virtual ~Alarm() = default;
  virtual void set(Instant when) = 0;
};

// All of the daemon's time comes from here, so that a test can supply its own.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual WallTime wall_time() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) = 0;

  // By the date as it is set now.
  [[nodiscard]] WallTime to_wall_time(Instant instant) const { return wall_time() + (instant - now()); }
  [[nodiscard]] Instant to_instant(WallTime time) const { return now() + (time - wall_time()); }

  [[nodiscard]] std::unique_ptr<Alarm> after(Duration delay, std::function<void()> ring) {
    auto alarm = make_alarm(std::move(ring));
    alarm->set(now() + delay);
    return alarm;
  }
};

}  // namespace sandfleet
