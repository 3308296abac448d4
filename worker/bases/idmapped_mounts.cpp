#include "worker/bases/idmapped_mounts.hpp"

#include <fcntl.h>
#include <sys/mount.h>

#include <algorithm>

#include "guest/layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

// Maps each of the worker's ids to itself.
IdMap identity_map(const char* file) {
  IdMap map = own_id_map(file);
  for (IdRange& range : map) range.outside = range.inside;
  return map;
}

// Takes `id` out of an identity map.
IdMap without(const IdMap& map, std::uint32_t id) {
  IdMap rest;
  for (const IdRange& range : map) {
    if (id < range.inside || id - range.inside >= range.count) {
      rest.push_back(range);
      continue;
    }
    const std::uint32_t below = id - range.inside;
    rest.push_back({range.inside, range.inside, below});
    rest.push_back({id + 1, id + 1, range.count - below - 1});
  }
  std::erase_if(rest, [](const IdRange& range) { return range.count == 0; });
  return rest;
}

IdMap swapping(uid_t one, uid_t other) {
  IdMap map = without(without(identity_map("uid_map"), one), other);
  map.push_back({one, other, 1});
  map.push_back({other, one, 1});
  return map;
}

// The copy is private, because a mount that the host made below it later would be neither idmapped nor read-only.
UniqueFd clone_idmapped(int folder, const std::string& name, int user_namespace, bool is_writable) {
  UniqueFd mount = clone_mount(folder, name);
  mount_attr attributes{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                        .propagation = MS_PRIVATE,
                        .userns_fd = static_cast<std::uint64_t>(user_namespace)};
  if (!is_writable) attributes.attr_set |= MOUNT_ATTR_RDONLY;
  checked(::mount_setattr(mount.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
          "the kernel makes no idmapped mount of " + name);
  return mount;
}

}  // namespace

UniqueFd clone_mount(int folder, const std::string& name) {
  constexpr unsigned kFlags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  return UniqueFd(checked(::open_tree(folder, "", kFlags), "mounting " + name));
}

UniqueFd IdmappedMounts::of_disk(const std::string& folder, HostUser sandbox) {
  std::unique_lock lock(mutex_);
  UniqueFd& mapping = for_disks_[{sandbox.uid, sandbox.gid}];
  if (!mapping)
    mapping = make_user_namespace({}, {{layout::kUserId, sandbox.uid, 1}}, {{layout::kUserId, sandbox.gid, 1}});
  lock.unlock();
  return clone_idmapped(open_file(folder, O_PATH | O_DIRECTORY).get(), "a disk", mapping.get(), /*is_writable=*/true);
}

UniqueFd IdmappedMounts::of_folder(int folder, const std::string& name, bool is_writable, uid_t user, uid_t sandbox) {
  std::unique_lock lock(mutex_);
  UniqueFd& mapping = for_folders_[{user, sandbox}];
  if (!mapping) mapping = make_user_namespace({}, swapping(user, sandbox), identity_map("gid_map"));
  lock.unlock();
  return clone_idmapped(folder, name, mapping.get(), is_writable);
}

}  // namespace sandfleet
