#pragma once

#include <string>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/template_folders.hpp"

namespace sandfleet {

// Describes a host process to start, which inherits nothing from the worker but what is listed here.
struct LaunchSpec {
  std::vector<std::string> argv;       // The first word is a full path.
  std::vector<UniqueFd> descriptors;   // These become descriptors 0, 1, 2 and so on.
  std::vector<UniqueFd> cgroup_files;  // The process joins these cgroups.
  HostUser user;
  std::vector<UniqueFd> exposed;  // Detached mounts, from `expose`.

  // Makes `folder` reachable for the process even if its user may not enter the parent folders. Returns the path that
  // the process must use.
  [[nodiscard]] std::string expose(const TemplateFolder& folder);
};

// Returns a pidfd, through which the caller must reap the process. Blocks for as long as a fork does.
[[nodiscard]] UniqueFd launch(LaunchSpec spec);

}  // namespace sandfleet
