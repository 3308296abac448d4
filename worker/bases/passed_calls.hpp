// The system calls that a sandbox's seccomp filter passes to the worker.
//
// inotify_init: the kernel counts an instance and its watches against the owner of every user namespace above its
// maker, so all sandboxes would share the quota of their bases' uid. The worker makes the instance outside those
// namespaces, under the sandbox's own uid.
//
// sync: the kernel would flush every sandbox's disk. The worker flushes only what the caller's sandbox can write.
//
// sched_getaffinity: see worker/cpus/cpu_counts.hpp.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/machine.hpp"

namespace sandfleet {

// Why this worker cannot answer such calls, or nothing if it can. Blocks.
[[nodiscard]] std::string probe_listener();

// The sandbox whose calls are answered.
struct CallingSandbox {
  Cgroup cgroup;
  HostUser user;
  double cores = 0;
  UniqueFd init;                             // A pidfd of its PID 1. Needed only with `durable_folders`.
  std::vector<std::string> durable_folders;  // In the sandbox: one on each file system that `sync` flushes.
  // Its volumes, which `sync` flushes too, as the worker sees them. They come later, so only the event loop reads this.
  std::shared_ptr<const std::vector<std::string>> volume_folders;
};

// Answers the calls that arrive on a sandbox's seccomp `listener`, until its last process is gone.
[[nodiscard]] Task<> serve_passed_calls(Machine& machine, UniqueFd listener, CallingSandbox caller);

}  // namespace sandfleet
