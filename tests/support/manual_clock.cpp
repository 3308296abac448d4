#include "tests/support/manual_clock.hpp"

#include <algorithm>

namespace sandfleet::test {

class ManualClock::ManualAlarm final : public Alarm {
 public:
  ManualAlarm(ManualClock& clock, std::function<void()> ring) : clock_(clock), ring_(std::move(ring)) {}
  ~ManualAlarm() override { unset(); }

  void set(Instant when) override {
    unset();
    due_ = when;
    clock_.set_alarms_.push_back(this);
  }

  [[nodiscard]] Instant due() const { return due_; }

  void ring() {
    unset();
    const std::function<void()> survivor = ring_;  // The call may destroy this alarm.
    survivor();
  }

 private:
  void unset() { std::erase(clock_.set_alarms_, this); }

  ManualClock& clock_;
  std::function<void()> ring_;
  Instant due_;
};

std::unique_ptr<Alarm> ManualClock::make_alarm(std::function<void()> ring) {
  return std::make_unique<ManualAlarm>(*this, std::move(ring));
}

void ManualClock::advance(Duration time) {
  const Instant end = now_ + time;
  for (;;) {
    settle_();
    const auto next = std::ranges::min_element(set_alarms_, {}, &ManualAlarm::due);
    if (next == set_alarms_.end() || (*next)->due() > end) break;
    now_ = std::max(now_, (*next)->due());
    (*next)->ring();
  }
  now_ = end;
}

}  // namespace sandfleet::test
