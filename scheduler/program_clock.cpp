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
    // A clock may stand still for hours, and must not be asked without end meanwhile.
    const Duration shortest_wait = std::chrono::milliseconds(clock_->stopped_at_ ? 250 : 10);
    const Duration left = when_ - clock_->now();
    if (left <= Duration(0)) return ring_();
    real_->set(clock_->real_.now() + std::max(left, shortest_wait));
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

ProgramClock::Stop ProgramClock::stop() {
  if (stops_++ == 0) stopped_at_ = real_.now();
  return {this, [self = shared_from_this()](const void* /*same*/) {
            if (--self->stops_ == 0) self->left_out_ += self->real_.now() - *std::exchange(self->stopped_at_, {});
          }};
}

}  // namespace sandfleet
