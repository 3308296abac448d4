#include "scheduler/program_clock.hpp"

#include <algorithm>
#include <utility>

namespace sandfleet {

// Sets a real alarm for the time that is left, and again whenever that rings early.
class ProgramClock::ProgramAlarm final : public Alarm {
 public:
  ProgramAlarm(std::shared_ptr<ProgramClock> clock, std::function<void()> ring)
      : clock_(std::move(clock)), ring_(std::move(ring)), real_(clock_->real_.make_alarm([this] { check(); })) {
    ++clock_->alarms_;
  }
  ProgramAlarm(const ProgramAlarm&) = delete;
  ProgramAlarm& operator=(const ProgramAlarm&) = delete;
  ~ProgramAlarm() override { --clock_->alarms_; }

  void set(Instant when) override {
    when_ = when;
    real_->set(clock_->real_.now() + (when - clock_->now()));
  }

 private:
  void check() {
    constexpr Duration kShortestWait = std::chrono::milliseconds(10);  // Or a stopped clock would be asked without end.
    const Duration left = when_ - clock_->now();
    if (left <= Duration(0)) return ring_();
    real_->set(clock_->real_.now() + std::max(left, kShortestWait));
  }

  std::shared_ptr<ProgramClock> clock_;
  std::function<void()> ring_;
  std::unique_ptr<Alarm> real_;
  Instant when_;
};

std::unique_ptr<Alarm> ProgramClock::make_alarm(std::function<void()> ring) {
  return std::make_unique<ProgramAlarm>(shared_from_this(), std::move(ring));
}

void ProgramClock::leave_out(Duration time) {
  if (!stopped_at_) left_out_ += time;
}

void ProgramClock::set_stopped(bool is_stopped) {
  if (stopped_at_) left_out_ += real_.now() - *stopped_at_;
  stopped_at_ = is_stopped ? std::optional(real_.now()) : std::nullopt;
}

}  // namespace sandfleet
