#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace sandfleet {

// A file of the host, to be put at the same path in a sandbox.
struct PackageFile {
  std::string path;
  std::string content;
  mode_t mode = 0;
};

// The files in the host's /etc that its programs need, and that say nothing of the host: those that are just as a
// Debian package brought them. A host without dpkg has none.
[[nodiscard]] std::vector<PackageFile> unchanged_package_files();

}  // namespace sandfleet
