#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace sandfleet {

// Shows on standard error how far some work has come, once it has taken long enough to wonder.
// A terminal gets one line that is rewritten and then erased; a log gets a line now and then.
class Progress {
 public:
  explicit Progress(std::string_view activity);  // Such as "Reading runs.csv".
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Costs a look at the clock. A `total` of 0 is unknown.
  void update(std::size_t done, std::size_t total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string activity_;
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point start_;
  Clock::time_point next_;
};

}  // namespace sandfleet
