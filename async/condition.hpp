#pragma once

#include <memory>
#include <vector>

#include "async/task.hpp"

namespace sandfleet {

// A condition variable for the coroutines of one thread: `while (!done) co_await changed.wait();`
class Condition {
 public:
  [[nodiscard]] Task<> wait();

  // Wakes every waiter. The waiters resume later, from the event loop, and never inside this call.
  void notify();

 private:
  struct Waiter {
    virtual ~Waiter() = default;
    virtual void resume() = 0;
  };
  template <typename Handler>
  struct WaitingHandler;

  std::vector<std::unique_ptr<Waiter>> waiters_;
};

}  // namespace sandfleet
