#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sandfleet {

// One cgroup's folder for each controller. On v2 they are the same folder.
struct CgroupPath {
  bool is_v2 = false;
  std::string memory;
  std::string cpu;
  std::string pids;
  std::string freezer;  // Only on v1, and not among `folders`. Empty if the host has none that is ours to use.

  [[nodiscard]] CgroupPath child(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> folders() const;  // Each once.
};

// A process's cgroup, from the text of its /proc/PID/cgroup and /proc/PID/mountinfo. Throws if a controller that
// sandboxes need is not mounted.
[[nodiscard]] CgroupPath locate_cgroup(const std::string& cgroup_file, const std::string& mountinfo_file);

// The daemon's cgroup, made fit to have children with limits. On v2 that moves the daemon into a leaf below it.
// Throws, with the remedy, if the daemon may not.
[[nodiscard]] CgroupPath claim_own_cgroup();

// The machine's memory, or the limit of the daemon's cgroup or one above it if that is less.
[[nodiscard]] std::int64_t usable_memory_bytes();

// The cores that the daemon may run on, or the CPU quota of its cgroup or one above it if that is less.
[[nodiscard]] double usable_cores();

}  // namespace sandfleet
