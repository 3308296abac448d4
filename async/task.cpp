#include "async/task.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <exception>

namespace sandfleet {

void spawn(const Executor& executor, Task<> task) {
  // On its own, co_spawn would run the task's first steps inside the caller.
  asio::post(executor, [executor, task = std::move(task)]() mutable {
    asio::co_spawn(executor, std::move(task), [](const std::exception_ptr& fault) {
      if (fault) std::rethrow_exception(fault);
    });
  });
}

}  // namespace sandfleet
