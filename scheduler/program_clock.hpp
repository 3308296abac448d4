#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "async/clock.hpp"

namespace sandfleet {

// The clock by which one lease's timeouts are measured. It leaves out the time that the lease's programs were paused,
// or waited for CPU or memory that others had. The lease and the clock's alarms own it together.
class ProgramClock final : public Clock, public std::enable_shared_from_this<ProgramClock> {
 public:
  using Stop = std::shared_ptr<const void>;

  explicit ProgramClock(Clock& real) : real_(real) {}

  [[nodiscard]] Instant now() const override { return stopped_at_.value_or(real_.now()) - left_out_; }
  [[nodiscard]] WallTime wall_time() const override { return real_.wall_time(); }
  [[nodiscard]] std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override;

  // Whether a run or a call is being timed.
  [[nodiscard]] bool has_alarms() const { return alarms_ > 0; }

  // Sets the clock back by time that the programs spent waiting for a core.
  void leave_out(Duration time);

  // The clock stands still for as long as any result of this call is kept.
  [[nodiscard]] Stop stop();

 private:
  class ProgramAlarm;

  Clock& real_;
  Duration left_out_{};
  std::optional<Instant> stopped_at_;
  int stops_ = 0;
  int alarms_ = 0;
};

}  // namespace sandfleet
