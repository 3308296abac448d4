#pragma once

#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "os/unique_fd.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/user_namespace.hpp"

namespace sandfleet {

// Returns a detached copy of the open folder and the mounts below it, which `move_mount` can attach. Needs root.
[[nodiscard]] UniqueFd clone_mount(int folder, const std::string& name);

// The same for a writable copy, whose owners are as the user namespace maps them.
[[nodiscard]] UniqueFd clone_idmapped_folder(const std::string& folder, int user_namespace);

// Makes the mounts through which a sandbox, whatever its host uid, uses files that belong to another. The Machine owns
// it. The calls need root, block, and may come from any thread. They return detached mounts, and throw the cause.
class IdmappedMounts {
 public:
  // The work folder of a disk, whose files belong to uid and gid 1000, as belonging to `sandbox`.
  [[nodiscard]] UniqueFd of_disk(const std::string& folder, HostUser sandbox);

  // An open folder of the host, in which `sandbox` acts as `user`. Files of other owners are as on the host.
  [[nodiscard]] UniqueFd of_folder(int folder, const std::string& name, bool is_writable, uid_t user, uid_t sandbox);

  // The same for a sandbox with a block of ids, of which only `sandbox` can create files there.
  [[nodiscard]] UniqueFd of_folder_for_block(int folder, const std::string& name, bool is_writable, HostUser user,
                                             HostUser sandbox);

  // A user namespace that exchanges two uids, and leaves all other ids as they are. It lasts as long as this object.
  [[nodiscard]] int swapping_uids(uid_t one, uid_t other);

 private:
  // Each mapping is a user namespace, which takes a fork to make. So they are kept for the uid's next sandbox.
  std::mutex mutex_;
  std::map<std::tuple<uid_t, gid_t>, UniqueFd> for_disks_;
  std::map<std::tuple<uid_t, uid_t>, UniqueFd> for_folders_;
  std::map<std::tuple<uid_t, gid_t, uid_t, gid_t>, UniqueFd> for_blocks_;
};

}  // namespace sandfleet
