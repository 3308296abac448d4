#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/bases/enclosure.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/template_folders.hpp"

namespace sandfleet {

// Describes a host process to start, which inherits nothing from the worker but what is listed here.
struct LaunchSpec {
  std::vector<std::string> argv;  // The first word is a full path, unless `search_path` has folders.
  std::vector<std::string> search_path;
  std::vector<std::string> environment;  // NAME=value entries.
  std::vector<UniqueFd> descriptors;     // These become descriptors 0, 1, 2 and so on.
  std::vector<UniqueFd> cgroup_files;    // The process joins these cgroups.
  HostUser user;
  std::vector<UniqueFd> exposed;  // Detached mounts, from `expose`.
  std::optional<Enclosure> enclosure;

  // Makes `folder` reachable for the process even if its user may not enter the parent folders. Returns the path that
  // the process must use.
  [[nodiscard]] std::string expose(const TemplateFolder& folder);
  [[nodiscard]] std::string expose(UniqueFd detached_mount);
};

// Returns a pidfd, through which the caller must reap the process. Blocks for as long as a fork does.
[[nodiscard]] UniqueFd launch(LaunchSpec spec);

}  // namespace sandfleet
