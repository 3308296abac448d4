#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "os/unique_fd.hpp"

namespace sandfleet {

// A sandbox's work folder in memory, which can be saved to an archive and restored from one. It holds the folder and
// the sandbox's user namespace open, so the files can be saved after the sandbox has died, and take memory until this
// object ends. The sandbox's owner in the worker owns it.
//
// The files are only ever touched by a child process in that namespace, never with the host's root rights. Every call
// blocks, may come from any thread, and throws std::runtime_error or std::system_error with the cause.
class SandboxFolder {
 public:
  // `pidfd` is of the sandbox's PID 1, whose current directory is the work folder. `place` is a path below that
  // process's folder in /proc, for another folder.
  explicit SandboxFolder(int pidfd, const char* place = "cwd");

  // The memory that this object keeps in use, which includes the sandbox's /tmp. It never throws.
  [[nodiscard]] std::int64_t memory_bytes() const;

  // Replaces `archive` atomically and syncs it. The sandbox must be frozen or dead.
  void save(const std::string& archive) const;

  // Replaces what a fresh sandbox's work folder holds. The files' memory is charged to the cgroups that a process
  // joins by writing "0" to each of `cgroup_files`.
  void restore(const std::string& archive, std::span<const UniqueFd> cgroup_files) const;

 private:
  UniqueFd folder_;
  UniqueFd user_namespace_;
};

}  // namespace sandfleet
