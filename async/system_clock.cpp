#include "async/system_clock.hpp"

#include <boost/asio/basic_waitable_timer.hpp>
#include <ctime>

namespace sandfleet {
namespace {

// NOLINTBEGIN(readability-identifier-naming): the standard names a clock's members.
struct BootClock {
  using duration = Duration;
  using time_point = Instant;
  static Instant now() {
    timespec time{};
    ::clock_gettime(CLOCK_BOOTTIME, &time);
    return Instant(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000));
  }
};
// NOLINTEND(readability-identifier-naming)

class TimerAlarm final : public Alarm {
 public:
  TimerAlarm(const Executor& executor, std::function<void()> ring) : timer_(executor), ring_(std::move(ring)) {}

  void set(Instant when) override {
    // Cancelling a timer does not stop a handler that is already queued. So the handler holds only a weak pointer to
    // the callback, which expires when the alarm is set again or destroyed.
    ticket_ = std::make_shared<std::function<void()>>(ring_);
    timer_.expires_at(when);
    timer_.async_wait([ticket = std::weak_ptr(ticket_)](const boost::system::error_code&) {
      if (const auto ring = ticket.lock()) (*ring)();
    });
  }

 private:
  asio::basic_waitable_timer<BootClock> timer_;
  std::function<void()> ring_;
  std::shared_ptr<std::function<void()>> ticket_;
};

}  // namespace

Instant SystemClock::now() const { return BootClock::now(); }

WallTime SystemClock::wall_time() const { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

std::unique_ptr<Alarm> SystemClock::make_alarm(std::function<void()> ring) {
  return std::make_unique<TimerAlarm>(executor_, std::move(ring));
}

}  // namespace sandfleet
