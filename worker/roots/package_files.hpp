#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sandfleet {

// A file of the host, to be put at the same path in a sandbox.
struct PackageFile {
  std::string path;
  std::string content;
  mode_t mode = 0;
};

enum class PackageFiles : std::uint8_t {
  all,
  of_toolchains,  // Only those to which compilers and runtimes in /usr have links.
};

// The files in the host's /etc that its programs need, and that say nothing of the host: those that are just as a
// Debian package brought them. A host without dpkg has none.
[[nodiscard]] std::vector<PackageFile> package_files(PackageFiles which);

}  // namespace sandfleet
