#pragma once

#include <functional>
#include <memory>

#include "async/task.hpp"

namespace boost::asio {
class thread_pool;  // NOLINT(readability-identifier-naming)
}

namespace sandfleet {

// A thread pool for blocking or slow work that would stall the event loop. Destroying the pool waits for its jobs.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Runs `job` on a pool thread, then resumes the caller and rethrows any exception. The job may refer to the caller's
  // locals.
  [[nodiscard]] Task<> run(std::function<void()> job);

 private:
  std::unique_ptr<asio::thread_pool> pool_;
};

}  // namespace sandfleet
