#pragma once

#include <sys/mount.h>

#include <array>
#include <cstdint>

// The messages between the worker and a base's spawner. Both come from one build, so plain structs are safe to send.
// The spawner sends one byte when it is ready for requests.
namespace sandfleet {

// The exit code of a runner that cannot find a module to preload.
inline constexpr int kExitModuleMissing = 78;

// The base's files that each sandbox mounts over those of its /proc, so that programs see the sandbox's size.
struct ProcFile {
  const char* source;
  const char* target;
};
inline constexpr ProcFile kMeminfo{"/sandfleet/proc/meminfo", "/proc/meminfo"};
inline constexpr ProcFile kCpuinfo{"/sandfleet/proc/cpuinfo", "/proc/cpuinfo"};
inline constexpr ProcFile kCpuStatistics{"/sandfleet/proc/stat", "/proc/stat"};

// One hierarchy of cgroups, which a sandbox mounts read-only.
struct CgroupMount {
  std::array<char, 96> folder{};       // In the sandbox. Empty in an unused entry.
  std::array<char, 60> controllers{};  // Such as "cpu,cpuacct". Empty on cgroup v2.

  [[nodiscard]] bool is_used() const { return folder[0] != '\0'; }
  [[nodiscard]] int mount_on(const char* place) const {
    return ::mount("cgroup", place, controllers[0] == '\0' ? "cgroup2" : "cgroup",
                   MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, controllers.data());
  }
};
using CgroupMounts = std::array<CgroupMount, 4>;

// Asks for one sandbox. The message carries descriptors: the sandbox's channel, and then either its cgroup v2 folder or
// the `tasks` file of each v1 hierarchy.
struct SpawnRequest {
  std::int64_t disk_bytes = 0;
  std::int32_t files = 0;
  std::int32_t open_files = 0;
  std::int32_t is_cgroup_v2 = 0;
  std::int32_t terminals = 0;
  std::uint32_t own_uid = 0;        // The sandbox's uid in the base's user namespace, or 0 if it shares the base's.
  std::int32_t mounts = 0;          // How many SpawnMount messages for mounts wait on the sandbox's channel.
  std::int32_t has_disk = 0;        // Whether one of those is the work folder.
  std::int32_t has_listener = 0;    // Whether the sandbox's seccomp filter needs a listener.
  std::int32_t has_network = 0;     // Whether the template allows any connection.
  std::int32_t has_own_system = 0;  // Whether its programs are an image's or a `root` folder's.
  CgroupMounts cgroup_mounts{};

  // For a sandbox with a root user. Its user namespace and its root then come first among the SpawnMount messages.
  std::int32_t has_root = 0;
  std::int32_t is_builder = 0;
  std::uint32_t uid = 0;  // This and the groups are the template's user's.
  std::uint32_t gid = 0;
  std::uint32_t group_count = 0;
  std::array<std::uint32_t, 64> groups{};
};

// One mount for a new sandbox. The message carries the detached mount, and the path of its target follows.
struct SpawnMount {
  std::uint32_t target_size = 0;
};

// The answer, sent as the first bytes on the sandbox's channel. On success it carries a pidfd of the sandbox's PID 1,
// and then the seccomp listener if one was asked for.
struct SpawnReport {
  std::int32_t error = 0;       // An errno, or 0 on success.
  std::array<char, 60> step{};  // The step that failed.
};

}  // namespace sandfleet
