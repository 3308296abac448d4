#pragma once

#include <array>
#include <cstdint>

// Between the daemon and a base's spawner, which are built together. The spawner sends one byte when it can serve.
namespace sandfleet {

// The exit code of a runner that cannot find a module to preload.
inline constexpr int kExitModuleMissing = 78;

// Comes with the sandbox's channel, then either its cgroup v2 folder or the `tasks` file of each v1 hierarchy.
struct SpawnRequest {
  std::int64_t disk_bytes = 0;
  std::int32_t files = 0;
  std::int32_t open_files = 0;
  std::int32_t is_cgroup_v2 = 0;
  std::int32_t terminals = 0;
  std::int64_t home = 0;  // The name of its work folder in layout::kHomes, or 0 to have that in memory.
};

// The first bytes on a sandbox's channel. Without an error it comes with a pidfd of the sandbox's PID 1.
struct SpawnReport {
  std::int32_t error = 0;
  std::array<char, 60> step{};
};

}  // namespace sandfleet
