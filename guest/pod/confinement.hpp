#pragma once

#include <sys/resource.h>

namespace sandfleet {

// What a pod's spec cannot say.
struct Confinement {
  rlim_t processes = 0;  // The kernel counts them by uid, of which each pod has its own.
  rlim_t open_files = 0;
  rlim_t file_bytes = 0;
  bool needs_loopback = false;
};

// For this thread and all that it starts: those limits, our system call filter, and no network but TCP on loopback,
// whatever the cluster allows. Where the kernel cannot keep sockets to loopback, there are none. Throws on failure.
void confine(const Confinement& confinement);

}  // namespace sandfleet
