#pragma once

#include <string>
#include <vector>

#include "os/unique_fd.hpp"

namespace sandfleet {

// What bubblewrap does for other bases, for one whose sandboxes have a root user. bubblewrap always sets no_new_privs,
// which sandboxes would inherit, and under which sudo cannot work.
struct Enclosure {
  struct Mount {
    UniqueFd detached;
    std::string target;
  };

  UniqueFd root;  // A detached mount.
  std::vector<Mount> mounts;
  UniqueFd user_namespace;
  std::string folder;  // Becomes the current folder.
  std::string filter;

  // These two run in a forked child of the worker, which has new namespaces of each kind but user and cgroup. Both
  // need root, and the second leaves the child as the base's user. They return -1 and set errno on failure.
  [[nodiscard]] int enter_root() const;
  [[nodiscard]] int confine() const;
};

}  // namespace sandfleet
