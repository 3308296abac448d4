#pragma once

#include "async/clock.hpp"
#include "async/task.hpp"

namespace sandfleet {

// The real Clock, whose alarms run on `executor`.
class SystemClock final : public Clock {
 public:
  explicit SystemClock(Executor executor) : executor_(std::move(executor)) {}

  [[nodiscard]] Instant now() const override;
  [[nodiscard]] WallTime wall_time() const override;
  [[nodiscard]] std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override;

 private:
  Executor executor_;
};

}  // namespace sandfleet
