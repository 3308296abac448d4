// Walks and measures a folder whose content is not trusted. No link is followed, and no path is too long.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <functional>

namespace sandfleet {

struct TreeEntry {
  int parent = -1;  // A descriptor of the folder that the entry is in.
  const char* name = nullptr;
  struct stat status{};
};

// Visits everything below `folder`. An entry that another process removes meanwhile is skipped, as is a missing
// `folder`. Throws if folders are nested more than 512 deep.
void visit_tree(const std::filesystem::path& folder, const std::function<void(const TreeEntry&)>& visit);

struct TreeSize {
  std::int64_t bytes = 0;  // In whole blocks of 4 KiB, with holes counted as data.
  std::int64_t files = 0;  // Of any kind, folders included.

  void add(const TreeEntry& entry);
  TreeSize& operator+=(const TreeSize& other);
};

[[nodiscard]] TreeSize measure_tree(const std::filesystem::path& folder);

}  // namespace sandfleet
