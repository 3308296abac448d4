// The kernel counts an inotify instance and its watches against the owner of every user namespace above its maker, so
// all sandboxes would share the quota of their bases' uid. A sandbox's seccomp filter therefore passes inotify_init to
// the worker, which makes the instance outside those namespaces, under the sandbox's own uid.
#pragma once

#include <string>

#include "worker/machine.hpp"

namespace sandfleet {

// Why this worker cannot make sandboxes' instances, or nothing if it can. Blocks.
[[nodiscard]] std::string probe_inotify_server();

// Answers the calls that arrive on a sandbox's seccomp `listener`, until its last process is gone.
[[nodiscard]] Task<> serve_inotify(Machine& machine, UniqueFd listener, Cgroup cgroup, HostUser sandbox);

}  // namespace sandfleet
