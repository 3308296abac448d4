#pragma once

#include <functional>

namespace sandfleet {

// A scope guard: calls `step` when the guard goes out of scope.
class AtExit {
 public:
  explicit AtExit(std::function<void()> step) : step_(std::move(step)) {}
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit() { step_(); }

 private:
  std::function<void()> step_;
};

}  // namespace sandfleet
