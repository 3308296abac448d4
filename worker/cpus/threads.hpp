// What the kernel's scheduler knows of threads. A thread is named by its id on the host, and may end at any time.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <set>

namespace sandfleet {

// Whether a thread is running or waiting to run. False if it sleeps or has ended.
[[nodiscard]] bool is_runnable(pid_t thread);

// How long a thread has run, or 0 if it has ended.
[[nodiscard]] std::chrono::nanoseconds cpu_time_of(pid_t thread);

// The CPUs on which a thread may run, or none if it has ended.
[[nodiscard]] std::set<int> affinity_of(pid_t thread);
void set_affinity(pid_t thread, const std::set<int>& cpus);

}  // namespace sandfleet
