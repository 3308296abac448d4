#pragma once

#include <string>
#include <vector>

#include "worker/cgroups/cgroup.hpp"

namespace sandfleet {

// Creates one worker's cgroups, below the cgroup that the worker runs in, and removes them on destruction:
//
//     sandfleet-<random>                  caps the memory of all bases and sandboxes
//     sandfleet-<random>/bases/<number>
//     sandfleet-<random>/sandboxes        caps the processes of all sandboxes
//     sandfleet-<random>/sandboxes/<id>
//
// Machine owns the tree, which holds a lock on its top folder. An unlocked tree was left by a killed worker.
class CgroupTree {
 public:
  CgroupTree(std::int64_t memory_bytes, int processes, uid_t spawner);
  CgroupTree(const CgroupTree&) = delete;
  CgroupTree& operator=(const CgroupTree&) = delete;
  ~CgroupTree();

  // Sets the limits anew, for a worker whose config has changed.
  void set_limits(std::int64_t memory_bytes, int processes, uid_t spawner) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Cgroup bases() const { return Cgroup(top_.child("bases")); }
  [[nodiscard]] const Cgroup& sandboxes() const { return sandboxes_; }

 private:
  void remove() const;

  std::string name_;
  CgroupPath top_;
  Cgroup sandboxes_;
  std::vector<UniqueFd> locks_;
};

// Removes the trees that killed workers have left, and so lets their frozen processes die. Throws as claim_own_cgroup.
void remove_abandoned_cgroups();

}  // namespace sandfleet
