#pragma once

#include <sys/types.h>

#include "async/clock.hpp"
#include "async/workers.hpp"
#include "backends/local/cgroup_tree.hpp"

namespace sandfleet {

// What the parts of the local backend share.
struct LocalHost {
  Executor executor;
  Clock& clock;
  uid_t user;  // Of bases and sandboxes, on the host.
  CgroupTree cgroups;
  std::string homes;  // Holds the work folders that are on disk.
  // Cgroup calls queue on one kernel lock, so more threads would not help. A base dies with the thread that launched
  // it, and these last as long as the backend.
  Workers workers{2};
  Workers slow_workers{2};   // For what may take seconds.
  Workers watch_workers{2};  // For setting memory watches, which a freeze must not wait behind.
};

}  // namespace sandfleet
