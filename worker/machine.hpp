#pragma once

#include <sys/types.h>

#include "async/clock.hpp"
#include "async/thread_pool.hpp"
#include "worker/cgroups/cgroup_tree.hpp"
#include "worker/protocol/settings.hpp"

namespace sandfleet {

// The state that a worker's bases, sandboxes and monitors share. The worker makes it for its first daemon, and keeps
// it to its end.
struct Machine {
  Machine(Executor event_loop, Clock& time_source, const WorkerSettings& settings, uid_t sandbox_user)
      : executor(std::move(event_loop)),
        clock(time_source),
        user(sandbox_user),
        cgroups(settings.memory_bytes, settings.processes, user) {}

  // What the sandboxes lack on this host, each as a sentence with its remedy.
  [[nodiscard]] std::vector<std::string> lacks() const { return {}; }

  Executor executor;
  Clock& clock;
  uid_t user;  // The host uid that bases and sandboxes run as.
  CgroupTree cgroups;
  // Cgroup calls queue on one kernel lock, so more threads would not help. A base dies with the thread that launched
  // it, so these threads must last as long as the worker.
  ThreadPool threads{2};
  ThreadPool slow_threads{4};    // For disks and archives, whose jobs may take seconds.
  ThreadPool freeze_threads{2};  // For waiting until a freeze is complete.
  ThreadPool watch_threads{2};   // For setting memory watches, which a freeze must not wait behind.
};

}  // namespace sandfleet
