#include "worker/bases/idmapped_mounts.hpp"

#include <fcntl.h>
#include <sys/mount.h>

#include <algorithm>

#include "guest/accounts.hpp"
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

// Takes `count` ids, from `first`, out of an identity map.
IdMap without(const IdMap& map, std::uint32_t first, std::uint32_t count = 1) {
  IdMap rest;
  for (const IdRange& range : map) {
    const std::uint32_t end = range.inside + range.count;
    if (range.inside < first) rest.push_back({range.inside, range.inside, std::min(end, first) - range.inside});
    if (const std::uint32_t after = std::max(range.inside, first + count); after < end)
      rest.push_back({after, after, end - after});
  }
  return rest;
}

IdMap swapping(const char* file, std::uint32_t one, std::uint32_t other) {
  if (one == other) return identity_map(file);
  IdMap map = without(without(identity_map(file), one), other);
  map.push_back({one, other, 1});
  map.push_back({other, one, 1});
  return map;
}

// No other id of the sandbox's block is mapped, so none can own a file of the host.
IdMap lending(const char* file, std::uint32_t owner, std::uint32_t sandbox) {
  IdMap map = without(without(identity_map(file), owner), sandbox - (sandbox % kIdsInSandbox), kIdsInSandbox);
  map.push_back({owner, sandbox, 1});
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

UniqueFd clone_idmapped_folder(const std::string& folder, int user_namespace) {
  return clone_idmapped(open_file(folder, O_PATH | O_DIRECTORY).get(), folder, user_namespace, /*is_writable=*/true);
}

UniqueFd IdmappedMounts::of_disk(const std::string& folder, HostUser sandbox) {
  std::unique_lock lock(mutex_);
  UniqueFd& mapping = for_disks_[{sandbox.uid, sandbox.gid}];
  if (!mapping)
    mapping = make_user_namespace({}, {{layout::kUserId, sandbox.uid, 1}}, {{layout::kUserId, sandbox.gid, 1}});
  lock.unlock();
  return clone_idmapped_folder(folder, mapping.get());
}

int IdmappedMounts::swapping_uids(uid_t one, uid_t other) {
  const std::scoped_lock lock(mutex_);
  UniqueFd& mapping = for_folders_[{one, other}];
  if (!mapping) mapping = make_user_namespace({}, swapping("uid_map", one, other), identity_map("gid_map"));
  return mapping.get();
}

UniqueFd IdmappedMounts::of_folder(int folder, const std::string& name, bool is_writable, uid_t user, uid_t sandbox) {
  return clone_idmapped(folder, name, swapping_uids(user, sandbox), is_writable);
}

UniqueFd IdmappedMounts::of_folder_for_block(int folder, const std::string& name, bool is_writable, HostUser user,
                                             HostUser sandbox) {
  std::unique_lock lock(mutex_);
  UniqueFd& mapping = for_blocks_[{user.uid, user.gid, sandbox.uid, sandbox.gid}];
  if (!mapping)
    mapping =
        make_user_namespace({}, lending("uid_map", user.uid, sandbox.uid), lending("gid_map", user.gid, sandbox.gid));
  lock.unlock();
  return clone_idmapped(folder, name, mapping.get(), is_writable);
}

}  // namespace sandfleet
