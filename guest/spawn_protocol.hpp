#pragma once

#include <array>
#include <cstdint>

// The messages between the worker and a base's spawner. Both come from one build, so plain structs are safe to send.
// The spawner sends one byte when it is ready for requests.
namespace sandfleet {

// The exit code of a runner that cannot find a module to preload.
inline constexpr int kExitModuleMissing = 78;

// Asks for one sandbox. The message carries descriptors: the sandbox's channel, and then either its cgroup v2 folder or
// the `tasks` file of each v1 hierarchy.
struct SpawnRequest {
  std::int64_t disk_bytes = 0;
  std::int32_t files = 0;
  std::int32_t open_files = 0;
  std::int32_t is_cgroup_v2 = 0;
  std::int32_t terminals = 0;
};

// The answer, sent as the first bytes on the sandbox's channel. On success it carries a pidfd of the sandbox's PID 1.
struct SpawnReport {
  std::int32_t error = 0;       // An errno, or 0 on success.
  std::array<char, 60> step{};  // The step that failed.
};

}  // namespace sandfleet
