#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "backends/channel/channel.hpp"
#include "backends/time_limit.hpp"

namespace sandfleet {

// Keeps time limits for a guest behind a network or a container engine, where silence may be the fault of the
// connection and not of the program. A remote sandbox shares one StallWatch with its processes. While a limit runs, the
// guest is pinged now and then:
//
// - The limit begins when the work has arrived, and time in which a ping was held up does not count.
// - The limit expires only after a ping has been answered, so that any earlier result has been received.
// - If a ping gets no answer, the channel is closed, and all work in the sandbox ends as lost.
class StallWatch : public std::enable_shared_from_this<StallWatch> {
 public:
  // When the guest reported that a process had started. The process sets the value.
  using StartTime = std::shared_ptr<std::optional<Instant>>;

  StallWatch(Executor executor, Clock& clock, std::shared_ptr<Channel> channel)
      : executor_(std::move(executor)), clock_(clock), channel_(std::move(channel)) {}

  [[nodiscard]] Clock& clock() const { return clock_; }

  // The time counts from the process's start. If the process is running already, it counts from the arrival of the
  // input that was just sent.
  [[nodiscard]] TimeLimit limit_time(StartTime start, Duration time, std::function<void()> expired);

  // Pings the guest, with no time limit, until the returned handle is dropped.
  [[nodiscard]] TimeLimit check_answers();

  // A frozen guest cannot answer, so its silence does not count as a loss.
  void set_frozen(bool is_frozen);

 private:
  static Task<> keep_limit(std::shared_ptr<StallWatch> self, StartTime start, Duration time,
                           std::function<void()> expired, std::stop_token stop);
  static Task<> keep_pinging(std::shared_ptr<StallWatch> self, std::stop_token stop);

  // These return false on `stop`, and when the sandbox is lost.
  Task<bool> await_start(StartTime start, Duration time, std::stop_token stop);
  Task<bool> await_expiry(Instant begun, Duration time, std::stop_token stop);
  Task<bool> ping(std::stop_token stop);

  void give_up(const char* why);

  Executor executor_;
  Clock& clock_;
  std::shared_ptr<Channel> channel_;
  bool is_frozen_ = false;
  Instant thawed_;
};

}  // namespace sandfleet
