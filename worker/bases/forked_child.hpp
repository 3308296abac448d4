#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "os/unique_fd.hpp"

// Short-lived forks of the worker, for steps that change a whole process's namespaces, cgroups or ids.
namespace sandfleet {

struct ForkedChild {
  pid_t pid = 0;
  UniqueFd pidfd;
};

// Runs `work` in a fork, with all signals blocked. `work` may make only async-signal-safe calls.
[[nodiscard]] ForkedChild fork_child(const std::function<void()>& work);

// In the child: exits with errno if `result` is negative.
void exit_if_failed(long result);

// In the child: closes every descriptor but those in `kept`, which it sorts.
void close_all_but(std::span<int> kept);

// Reaps the child. Throws, with `doing`, unless it has succeeded.
void await_child(const ForkedChild& child, std::string_view doing);

}  // namespace sandfleet
