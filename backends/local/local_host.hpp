#pragma once

#include <sys/types.h>

#include "async/clock.hpp"
#include "async/workers.hpp"
#include "backends/local/cgroup_tree.hpp"

namespace sandfleet {

// The state that the local backend's bases, drivers and monitors share. The backend owns it.
struct LocalHost {
  Executor executor;
  Clock& clock;
  uid_t user;  // The host uid that bases and sandboxes run as.
  CgroupTree cgroups;
  std::string homes;  // As in LocalSettings.
  // Cgroup calls queue on one kernel lock, so more threads would not help. A base dies with the thread that launched
  // it, so these threads must last as long as the backend.
  Workers workers{2};
  Workers slow_workers{2};   // For jobs that may take seconds.
  Workers watch_workers{2};  // For setting memory watches, which a freeze must not wait behind.
};

}  // namespace sandfleet
