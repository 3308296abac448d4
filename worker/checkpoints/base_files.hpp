// A zygote's fork has mapped its interpreter and libraries through the base's root, and not through its own. CRIU
// cannot find those files in the sandbox's mounts, so the worker names them at a dump, and opens them for a restore.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/cgroups/cgroup.hpp"

namespace sandfleet {

struct BaseFile {
  std::string key;   // CRIU's name for an external file.
  std::string path;  // In the base.
  std::int64_t bytes = 0;
  std::int64_t modified_s = 0;
};

// The files that the frozen sandbox's processes have mapped or open through other mounts than their own.
[[nodiscard]] std::vector<BaseFile> find_base_files(const Cgroup& cgroup, pid_t init);

// `guest_files` is the folder that stands in for the base's layout::kPayload. Throws CheckpointFailure if the file is
// gone or has changed.
[[nodiscard]] UniqueFd open_base_file(const BaseFile& file, int base_root, const std::string& guest_files);

}  // namespace sandfleet
