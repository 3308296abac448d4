#include "worker/bases/base_identity.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <stdexcept>

#include "os/error.hpp"

namespace sandfleet {
namespace {

// A root worker mounts on these paths, and cannot rely on the daemon's having checked them.
void check_place_in_sandbox(const std::string& place) {
  const std::filesystem::path path(place);
  if (!path.is_absolute() || !path.has_filename() || path != path.lexically_normal())
    throw std::invalid_argument(fmt::format("\"{}\" is not a folder's place in a sandbox", place.c_str()));
}

// A sandbox reads `root` and `packages` under its own uid.
bool is_only_for_its_owner(const TemplateFolder& folder, HostUser user) {
  if (!folder.file) return false;
  struct stat status{};
  checked(::fstat(folder.file.get(), &status), folder.path);
  const mode_t needed = status.st_gid == user.gid ? S_IRGRP | S_IXGRP : S_IROTH | S_IXOTH;
  return status.st_uid == user.uid && (status.st_mode & needed) != needed;
}

std::optional<std::string> why_uid_is_shared(const BaseIdentity& identity, Machine& machine) {
  const TemplateFolders& folders = identity.folders;
  for (const TemplateFolder* folder : {&folders.root, &folders.packages}) {
    if (is_only_for_its_owner(*folder, identity.user))
      return fmt::format("only that uid may read {0}. To change that: chmod -R go+rX {0}", folder->path);
  }
  if (folders.mounts.empty()) return std::nullopt;
  if (::geteuid() != 0) return "it has mounts and the worker is not root. With root, each has a uid of its own";
  try {
    // Any mapping shows whether a file system can have one.
    const uid_t other = machine.spare_uids.first();
    for (const TemplateFolder& folder : folders.mounts)
      std::ignore = machine.mounts.of_folder(folder.file.get(), folder.path, false, identity.user.uid, other);
  } catch (const std::system_error& error) {
    return fmt::format("{}. Keep its mounts on a file system such as ext4, XFS or Btrfs", error.what());
  }
  return std::nullopt;
}

}  // namespace

void settle_identity(BaseIdentity& identity, Machine& machine, const Template& spec) {
  check_place_in_sandbox(spec.work_folder);
  for (const Mount& mount : spec.mounts) check_place_in_sandbox(mount.target);
  identity.folders = open_template_folders(spec, identity.daemon);
  if (machine.spare_uids.why_none().empty()) {
    const std::optional<std::string> cause = why_uid_is_shared(identity, machine);
    identity.has_own_uids = !cause;
    if (cause) {
      identity.lack = fmt::format("the sandboxes of template {} share the host uid {} and its quotas, as {}", spec.name,
                                  identity.user.uid, *cause);
    }
  }
  identity.has_own_inotify = identity.has_own_uids && machine.why_inotify_is_shared.empty();
  identity.user_namespace = machine.spare_uids.make_base_namespace(identity.user, identity.has_own_uids);
}

}  // namespace sandfleet
