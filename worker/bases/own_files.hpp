// What every local sandbox has in /dev, /sandfleet and /sys, whatever its root.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/template.hpp"
#include "guest/dev_folder.hpp"

namespace sandfleet {

struct OwnFiles {
  struct File {
    std::string path;
    std::string bytes;
    bool is_executable = false;
  };

  std::vector<std::string> folders;          // Parents come first.
  std::map<std::string, std::string> links;  // The targets, by path.
  std::vector<File> files;
};

// `filter` is the sandboxes' own seccomp filter.
[[nodiscard]] OwnFiles own_files(const Template& spec, std::string filter);

}  // namespace sandfleet
