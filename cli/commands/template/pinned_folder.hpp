#pragma once

#include <sys/types.h>

#include <filesystem>

namespace sandfleet {

// Gives root a path to a folder of its own inside a data folder, which nobody else can change for the length of one
// command.
//
// The data folder may belong to an unprivileged daemon, whose user could put a link in the place of any folder in it.
// So this opens the folder without following links, checks that only root can write there, and mounts it on a
// temporary one. The process moves to a mount namespace of its own for that, so it must have no other thread yet.
class PinnedFolder {
 public:
  // `below` is a path from `top`. Its folders are created if need be, and the last gets `mode`.
  PinnedFolder(const std::filesystem::path& top, const std::filesystem::path& below, mode_t mode);
  PinnedFolder(const PinnedFolder&) = delete;
  PinnedFolder& operator=(const PinnedFolder&) = delete;
  ~PinnedFolder();

  [[nodiscard]] std::filesystem::path path() const { return parent_ / "pinned"; }

 private:
  std::filesystem::path parent_;
};

}  // namespace sandfleet
