#pragma once

#include <chrono>
#include <ctime>

namespace sandfleet {

// Bounds a system call that has no way not to block. Once `time` has passed, and for as long as this object lives, a
// call that the constructing thread waits in fails with EINTR. It takes over SIGALRM. Throws std::system_error.
class InterruptAfter {
 public:
  explicit InterruptAfter(std::chrono::milliseconds time);
  InterruptAfter(const InterruptAfter&) = delete;
  InterruptAfter& operator=(const InterruptAfter&) = delete;
  ~InterruptAfter();

 private:
  timer_t timer_{};
};

}  // namespace sandfleet
