#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "async/clock.hpp"

namespace sandfleet::test {

// Time that passes only when a test says so. It must outlive its alarms.
class ManualClock final : public Clock {
 public:
  // `settle` runs all the work that is ready, so that the work sees the time at which it became due.
  explicit ManualClock(std::function<void()> settle) : settle_(std::move(settle)) {}

  [[nodiscard]] Instant now() const override { return now_; }
  [[nodiscard]] WallTime wall_time() const override { return wall_origin_ + now_.time_since_epoch(); }
  [[nodiscard]] std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override;

  // Rings each alarm on the way at its own time, and settles before and after each.
  void advance(Duration time);

  // As when an operator or NTP sets the date.
  void step_wall_time(Duration step) { wall_origin_ += step; }

 private:
  class ManualAlarm;

  std::function<void()> settle_;
  Instant now_{std::chrono::hours(1)};
  WallTime wall_origin_{std::chrono::seconds(1'700'000'000)};
  std::vector<ManualAlarm*> set_alarms_;  // In the order that they were set, which breaks ties.
};

}  // namespace sandfleet::test
