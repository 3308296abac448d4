#pragma once

#include <filesystem>

#include "daemon/data_folder.hpp"

namespace sandfleet {

// Gives root a path to a data folder's image store that nobody else can change, for the length of one command.
//
// The data folder may belong to an unprivileged daemon, whose user could put a link in the place of `worker/` at any
// time. So this opens the store without following links, checks that only root can write there, and mounts it on a
// temporary folder. The process moves to a mount namespace of its own for that, so it must have no other thread yet.
class MountedStore {
 public:
  // Creates the store if need be.
  explicit MountedStore(const DataFolder& data);
  MountedStore(const MountedStore&) = delete;
  MountedStore& operator=(const MountedStore&) = delete;
  ~MountedStore();

  [[nodiscard]] std::filesystem::path path() const { return parent_ / "images"; }

 private:
  std::filesystem::path parent_;
};

[[nodiscard]] bool has_image_store(const DataFolder& data);

}  // namespace sandfleet
