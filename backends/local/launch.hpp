#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "os/unique_fd.hpp"

namespace sandfleet {

// A host process that inherits nothing from the daemon but what is listed.
struct LaunchSpec {
  std::vector<std::string> argv;       // The first is a full path.
  std::vector<UniqueFd> descriptors;   // Become 0, 1, 2 and so on.
  std::vector<UniqueFd> cgroup_files;  // It joins these.
  uid_t user = 0;                      // Also its gid, if it is not the daemon's own uid.
  std::vector<std::string> exposed;

  // The path at which the process finds this folder, even if its user may not enter the folders above it.
  [[nodiscard]] std::string expose(const std::string& folder);
};

// Returns a pidfd, through which the caller must reap the process. Blocks for as long as a fork does.
[[nodiscard]] UniqueFd launch(LaunchSpec spec);

}  // namespace sandfleet
