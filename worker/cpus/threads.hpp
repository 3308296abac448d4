// What the kernel's scheduler knows of threads. A thread is named by its id on the host, and may end at any time.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "core/time.hpp"

namespace sandfleet {

// The CPU on which a thread is running or waiting to run. Nothing if the thread sleeps or has ended.
[[nodiscard]] std::optional<int> cpu_if_runnable(pid_t thread);

// The CPUs on which a thread may run, or none if it has ended. The thread 0 is the caller.
[[nodiscard]] std::set<int> affinity_of(pid_t thread);
void set_affinity(pid_t thread, const std::set<int>& cpus);

// How many threads of the whole host are running or waiting to run, the caller included.
[[nodiscard]] int runnable_threads_of_host();

[[nodiscard]] Duration cpu_time_of_this_thread();

}  // namespace sandfleet
