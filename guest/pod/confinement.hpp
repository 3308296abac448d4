#pragma once

#include <sys/resource.h>

namespace sandfleet {

// The limits that a pod's spec cannot express, and that the guest therefore applies itself.
struct Confinement {
  rlim_t processes = 0;  // Linux counts processes by uid, and each pod has its own uid.
  rlim_t open_files = 0;
  rlim_t file_bytes = 0;
  bool needs_loopback = false;
};

// Confines this thread and everything that it starts: applies the limits and our system call filter, and allows no
// network but TCP on loopback, whatever the cluster allows. If the kernel cannot keep sockets to loopback, IP sockets
// are refused altogether. Throws on failure.
void confine(const Confinement& confinement);

}  // namespace sandfleet
