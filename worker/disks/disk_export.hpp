#pragma once

#include <map>
#include <string>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/disks/disk_store.hpp"
#include "worker/disks/extents.hpp"

namespace sandfleet {

// Copies kept disks from a store that may be in use into another, for one backup. Blocks that disks share are read
// once, and shared in the copy too. The calls block, and throw the cause.
class DiskExport {
 public:
  // `source` is the folder of an open store, as seen from the mount namespace of the process that has it open.
  DiskExport(std::string source, DiskStore& target) : source_(std::move(source)), target_(target) {}

  // Copies the disk as it is at one instant, with its checkpoint. Returns false if no disk has that name.
  bool copy(const std::string& name);

 private:
  [[nodiscard]] bool try_copy(const std::string& name, const KeptDiskPaths& paths);
  [[nodiscard]] UniqueFd hold_clone_of(const KeptDiskPaths& paths, int image);
  void write_image(int clone, const std::string& path);

  std::string source_;
  DiskStore& target_;
  std::map<std::string, KeptDiskPaths> kept_;
  // An unnamed file that shares every block which has been copied. Otherwise a deletion could free one for other data,
  // and `known_` would take that for what it has seen.
  UniqueFd held_blocks_;
  std::int64_t held_bytes_ = 0;
  KnownBlocks known_;
  std::vector<std::string> images_;  // In the target, by their number in `known_`.
};

}  // namespace sandfleet
