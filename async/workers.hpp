#pragma once

#include <functional>
#include <memory>

#include "async/task.hpp"

namespace boost::asio {
class thread_pool;  // NOLINT(readability-identifier-naming)
}

namespace sandfleet {

// Threads for what would stall the event loop.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();

  // Resumes the caller when `job` has run, with its exception if it threw. The job may refer to the caller's locals.
  [[nodiscard]] Task<> run(std::function<void()> job);

 private:
  std::unique_ptr<asio::thread_pool> pool_;
};

}  // namespace sandfleet
