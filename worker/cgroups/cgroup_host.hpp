// Finds this process's own cgroup, and the memory and cores that it may use.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sandfleet {

// The folder of one cgroup in each controller's hierarchy. On v2 they are all the same folder.
struct CgroupPath {
  bool is_v2 = false;
  std::string memory;
  std::string cpu;
  std::string pids;
  std::string freezer;  // Only on v1, and not in `folders`. Empty if the host has no freezer that we may use.

  [[nodiscard]] CgroupPath child(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> folders() const;  // Without duplicates.
};

// A process's cgroup, from the text of its /proc/PID/cgroup and /proc/PID/mountinfo. Throws if a controller that
// sandboxes need is not mounted.
[[nodiscard]] CgroupPath locate_cgroup(const std::string& cgroup_file, const std::string& mountinfo_file);

// Returns this process's cgroup, prepared so that its children can have limits. On v2 that moves the process into a
// leaf below the cgroup. Throws, with the remedy, if the process lacks the rights.
[[nodiscard]] CgroupPath claim_own_cgroup();

// The machine's memory, or the lowest limit of this process's cgroup and its ancestors if that is less.
[[nodiscard]] std::int64_t usable_memory_bytes();

// The cores that this process may run on, or the lowest CPU quota of its cgroup and its ancestors if that is less.
[[nodiscard]] double usable_cores();

}  // namespace sandfleet
