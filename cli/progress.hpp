#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

// Shows on standard error how far some work has come, after half a second. Make it a local variable for the length of
// the work. A terminal gets one line that is rewritten and at last erased, and a log gets a line now and then.
class Progress {
 public:
  explicit Progress(std::string_view activity);  // Such as "Reading runs.csv".
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Cheap enough to call often. A `total` of 0 means unknown.
  void update(std::size_t done, std::size_t total);

  // The same, for work whose size is not known ahead, and which has handled that many bytes.
  void update_bytes(std::int64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_due();
  void show(const std::string& state) const;

  std::string activity_;
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point start_;
  Clock::time_point next_;
};

}  // namespace sandfleet
