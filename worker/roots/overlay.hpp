#pragma once

#include <functional>
#include <string>
#include <vector>

#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/disks/loop_mount.hpp"

namespace sandfleet {

// Runs `work` on a new thread with a root, a current folder, a umask, ids and capabilities of its own, which it may
// change. Passes on what `work` throws.
void run_on_own_thread(const std::function<void()>& work);

// Assembles one overlayfs, whose layers the kernel takes only by path. They are attached below a temporary folder in
// the worker's mount namespace, which ends with this object. The calls need root, block, and throw the cause.
class Overlay {
 public:
  // Files show with their owners as the user namespace `mapping` maps them, or as they are if that is -1. `root` is
  // what uid and gid 0 become. The temporary folder is made in `scratch`.
  Overlay(const std::string& scratch, int mapping, HostUser root);

  // Each layer goes below those that were added before.
  void add_layer(const std::string& folder);

  // Adds the folder `shown` of an overlay of `folders`, of which only what everybody may read can be read, also by a
  // root user.
  void add_public_layer(const std::vector<std::string>& folders, const std::string& shown);

  // These return a detached mount. The changes to a writable one go to the folder `layer` of `disk`, which must exist.
  // Unless `is_durable`, nothing is ever synced, and that folder cannot be mounted as writable again.
  [[nodiscard]] UniqueFd mount_read_only();
  [[nodiscard]] UniqueFd mount_writable(const std::string& disk, const std::string& layer, bool is_durable);

 private:
  // These two return a path relative to the temporary folder.
  std::string make_mount_point();
  std::string attach(const std::string& folder, bool is_writable);
  std::string mount(const std::string& options, unsigned long flags, HostUser mounter, bool overrides_modes);
  [[nodiscard]] UniqueFd detach(const std::string& mounted) const;

  MountPoint stage_;
  int mapping_;
  HostUser root_;
  int mount_points_ = 0;
  std::vector<std::string> layers_;
};

}  // namespace sandfleet
