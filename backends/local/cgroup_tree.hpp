#pragma once

#include <string>
#include <vector>

#include "backends/local/cgroup.hpp"

namespace sandfleet {

// One daemon's cgroups, below its own:
//
//     sandfleet-<random>                  caps the memory of all bases and sandboxes
//     sandfleet-<random>/bases/<number>
//     sandfleet-<random>/sandboxes        caps the processes of all sandboxes
//     sandfleet-<random>/sandboxes/<id>
//
// It holds a lock on the top folder. A tree without one is a killed daemon's, and the next daemon removes it.
class CgroupTree {
 public:
  CgroupTree(std::int64_t memory_bytes, int processes, uid_t spawner);
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  ~CgroupTree();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Cgroup bases() const { return Cgroup(top_.child("bases")); }
  [[nodiscard]] Cgroup sandboxes() const { return Cgroup(top_.child("sandboxes")); }

 private:
  void remove() const;

  std::string name_;
  CgroupPath top_;
  std::vector<UniqueFd> locks_;
};

}  // namespace sandfleet
