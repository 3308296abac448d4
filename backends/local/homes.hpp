// Work folders on the host's disk. A program chose what is in them, so no link is followed and any depth is survived.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace sandfleet {

struct FolderUsage {
  std::int64_t bytes = 0;
  std::int64_t files = 0;
};

void make_home(const std::string& path, uid_t owner);

// Stops once either figure is past `enough`. What is nested too deeply to look at counts as that much.
[[nodiscard]] FolderUsage measure_folder(const std::string& path, FolderUsage enough);

// No process may be using it. Throws std::system_error.
void remove_folder(const std::string& path);

}  // namespace sandfleet
