// Making, measuring and removing work folders on the host's disk. An untrusted program chose their contents, so these
// functions follow no link and cope with any depth.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace sandfleet {

struct FolderUsage {
  std::int64_t bytes = 0;
  std::int64_t files = 0;
};

void make_private_folder(const std::string& path, uid_t owner);

// Stops counting once either figure is past `enough`. A folder that is nested too deeply or cannot be read counts as
// past `enough`.
[[nodiscard]] FolderUsage measure_folder(const std::string& path, FolderUsage enough);

// Removes the folder and its contents, which no process may be using. Throws std::system_error.
void remove_folder(const std::string& path);

}  // namespace sandfleet
