#pragma once

#include <memory>
#include <optional>

#include "async/task.hpp"
#include "core/outcome.hpp"

namespace sandfleet::test {

// Runs a task in the background, so that a test's own body need not be a coroutine.
template <typename T>
class Pending {
 public:
  Pending(const Executor& executor, Task<T> task) { spawn(executor, keep(std::move(task), result_)); }

  [[nodiscard]] bool is_done() const { return result_->has_value(); }

  // Throws if the task has not completed.
  [[nodiscard]] T& get() const { return result_->value(); }

 private:
  static Task<> keep(Task<T> task, std::shared_ptr<std::optional<T>> result) {
    T value = co_await std::move(task);
    result->emplace(std::move(value));
  }

  std::shared_ptr<std::optional<T>> result_ = std::make_shared<std::optional<T>>();
};

// Gives a thrown refusal as a value.
template <typename T>
Task<OrRefusal<T>> catching_refusal(Task<T> task) {
  try {
    co_return co_await std::move(task);
  } catch (const Refused& refused) {
    co_return tl::make_unexpected(refused.refusal());
  }
}

// Gives `Pending` a value to wait for.
inline Task<bool> completion_of(Task<> task) {
  co_await std::move(task);
  co_return true;
}

}  // namespace sandfleet::test
