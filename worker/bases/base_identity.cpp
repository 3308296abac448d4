#include "worker/bases/base_identity.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "guest/layout.hpp"
#include "guest/switch_root.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/cpus/cpu_counts.hpp"
#include "worker/roots/host_system.hpp"

namespace sandfleet {
namespace {

// A root worker mounts on these paths, and cannot rely on the daemon's having checked them.
void check_place_in_sandbox(const std::string& place) {
  const std::filesystem::path path(place);
  const auto holds_it = [&place](const std::string& own) { return (place + "/").starts_with(own + "/"); };
  if (!path.is_absolute() || !path.has_filename() || path != path.lexically_normal() ||
      std::ranges::any_of(kOwnMounts, holds_it))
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

// Why the template's sandboxes can have no root user, or nothing if they can.
std::string why_no_root_user(const BaseIdentity& identity, Machine& machine, const Template& spec) {
  if (!machine.why_no_root_user.empty()) return machine.why_no_root_user;
  if (!identity.has_own_uids) return "they can have no uids of their own";
  if (!spec.image().empty()) return {};
  const UniqueFd& packages = identity.folders.packages.file;
  const std::string cause = why_no_host_system(machine.mounts.swapping_uids(layout::kUserId, identity.user.uid),
                                               packages ? path_of_descriptor(packages.get()) : "");
  return cause.empty() ? cause : cause + ". A template that is built from an image does not need that";
}

SystemCalls settle_calls(BaseIdentity& identity, Machine& machine, const Template& spec) {
  if (spec.writable_root == WritableRoot::no) return SystemCalls::run;
  const std::string cause = why_no_root_user(identity, machine, spec);
  if (cause.empty()) return spec.is_builder ? SystemCalls::builder : SystemCalls::root;
  const std::string lack =
      fmt::format("the sandboxes of template {} have no writable root and no sudo, as {}", spec.name, cause);
  if (spec.writable_root == WritableRoot::yes) throw std::runtime_error(lack);
  // A worker without disks reports that once, for all templates.
  if (machine.disks != nullptr) identity.lack += (identity.lack.empty() ? "" : ". And ") + lack;
  return SystemCalls::workspace;
}

}  // namespace

void settle_identity(BaseIdentity& identity, Machine& machine, const Template& spec) {
  if (spec.work_folder != "/" || spec.writable_root != WritableRoot::yes) check_place_in_sandbox(spec.work_folder);
  // A builder could make a read-only mount writable, and use an image's device nodes.
  if (spec.is_builder && (!spec.mounts.empty() || !spec.image().empty()))
    throw std::invalid_argument("a builder can have neither mounts nor an image");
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
  identity.has_listener = identity.has_own_uids && machine.why_no_listener.empty();
  identity.passes_cpu_counts = identity.has_listener && can_pin_threads() && has_fewer_cpus_than_host(spec.limits.cpu);
  identity.calls = settle_calls(identity, machine, spec);
  if (identity.has_root()) {
    OwnFiles own = own_files(spec, identity.sandbox_filter());
    own.files.push_back({layout::kUsualUser, spec.user});
    identity.root = std::make_shared<const TemplateRoot>(*machine.disks, spec, own, identity.folders.packages.file,
                                                         identity.daemon);
    identity.user_namespace = SpareUids::make_root_base_namespace(identity.user);
    return;
  }
  if (!spec.image().empty()) {
    if (machine.disks == nullptr) throw std::runtime_error("an image needs a worker that can have disks");
    identity.image_mount = mount_image(*machine.disks, identity.image.emplace(open_image(kImageStore, spec.image())));
  }
  identity.user_namespace = machine.spare_uids.make_base_namespace(identity.user, identity.has_own_uids);
}

}  // namespace sandfleet
