#pragma once

#include <cstdint>
#include <string>

#include "core/time.hpp"

namespace sandfleet {

struct FileEntry {
  std::string path;
  std::uint32_t mode = 0;         // As lstat gives it, with the type.
  std::uint32_t target_mode = 0;  // That of what a link leads to, or 0 if it leads nowhere.
  std::uint64_t size = 0;
  WallTime modified;
  bool is_users = false;
  std::string link_target;

  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
};

// Missing parents are made, and removal is recursive. `remove` of what is not there succeeds.
enum class FileOperation : std::uint8_t { stat, list, make_folder, move, remove };

struct FileRequest {
  FileOperation operation = FileOperation::stat;
  std::string path;
  std::string destination;
  int depth = 1;
};

inline constexpr std::size_t kMostListedEntries = 50'000;

enum class FileChange : std::uint8_t { create, write, remove, rename, chmod };

struct FileEvent {
  FileChange change = FileChange::create;
  std::string name;  // Relative to the folder that is watched.
};

}  // namespace sandfleet
