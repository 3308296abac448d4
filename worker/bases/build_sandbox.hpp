#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "worker/bases/base.hpp"

namespace sandfleet {

// The worker's hold on a sandbox that a base has built.
struct BuiltSandbox {
  UniqueFd socket;  // To the supervisor, which waits for its first channel there. See guest/worker_socket.hpp.
  UniqueFd init;    // A pidfd of the sandbox's PID 1.
  HostUser user;
  // Null if the sandbox shares its base's uid. Otherwise it must be held until the sandbox's cgroup is gone.
  std::shared_ptr<const SandboxUid> uid;
  // For a sandbox with a writable root, whose `uid` is the first of its block. Dropping the root may block.
  std::shared_ptr<const TemplateRoot> root;
  UniqueFd user_namespace;
  // As in CallingSandbox, which shares the list.
  std::shared_ptr<std::vector<std::string>> volume_folders = std::make_shared<std::vector<std::string>>();
};

// Creates `cgroup` with the template's limits on memory and processes, has `base` build a sandbox in it, and fills in
// `sandbox`. `disk` is null for a work folder in memory. Throws on failure, and leaves the
// cgroup for the caller to remove.
[[nodiscard]] Task<> build_sandbox(Machine& machine, Base& base, const Cgroup& cgroup, const Disk* disk,
                                   BuiltSandbox& sandbox, std::stop_token stop);

// Three steps of `build_sandbox` that a restored sandbox needs too. The second blocks, and returns a detached mount.
void give_ids(Machine& machine, const BaseIdentity& identity, BuiltSandbox& sandbox);
[[nodiscard]] UniqueFd mount_template_folder(Machine& machine, const Base& base, const BuiltSandbox& sandbox,
                                             std::size_t index);
void begin_serving_calls(Machine& machine, const Base& base, const Cgroup& cgroup, const BuiltSandbox& sandbox,
                         bool has_disk, UniqueFd listener);

// Puts `disk` in place of the disk of a sandbox that has run no client's program. `init` is its pidfd. Blocks.
void replace_disk(Machine& machine, const BuiltSandbox& sandbox, int init, const Template& spec, const Disk& disk);

// Attaches a detached mount in a sandbox with a writable root, and makes the folder for it. `path` is resolved as by
// the sandbox's own root user, so no link can lead it outside. Blocks.
void add_mount(int init, const UniqueFd& mount, const std::string& path);

}  // namespace sandfleet
