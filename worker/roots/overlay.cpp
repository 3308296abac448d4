#include "worker/roots/overlay.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <future>

#include "os/error.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

// Stated in full, as a kernel may have other defaults. A writable layer holds whole files and no index of the layers
// below, so it can later lie on other ones. Without redirect_dir, renaming a folder of the image would fail.
constexpr const char* kOverlayOptions = "redirect_dir=on,index=off,metacopy=off,nfs_export=off";

// overlayfs uses its layers with the rights of whoever mounted it. Through an idmapped mount, the host's root could
// create no file.
void take_mounter_rights(HostUser mounter, bool overrides_modes) {
  checked(::syscall(SYS_setgroups, 0, nullptr), "setgroups");
  ::setfsgid(mounter.gid);
  ::setfsuid(mounter.uid);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  checked(::syscall(SYS_capget, &header, capabilities.data()), "capget");
  capabilities[0].effective = overrides_modes ? capabilities[0].permitted : CAP_TO_MASK(CAP_SYS_ADMIN);
  capabilities[1].effective = 0;
  checked(::syscall(SYS_capset, &header, capabilities.data()), "capset");
}

}  // namespace

void run_on_own_thread(const std::function<void()>& work) {
  std::async(std::launch::async, [&work] {
    checked(::unshare(CLONE_FS), "unshare");
    work();
  }).get();
}

Overlay::Overlay(const std::string& scratch, int mapping, HostUser root)
    : stage_(fmt::format("{}/{}.layers", scratch, random_hex(16)), "tmpfs", "tmpfs", "mode=755"),
      mapping_(mapping),
      root_(root) {}

std::string Overlay::make_mount_point() {
  std::string name = std::to_string(mount_points_++);
  checked(::mkdir((stage_.folder() + "/" + name).c_str(), 0755), stage_.folder());
  return name;
}

std::string Overlay::attach(const std::string& folder, bool is_writable) {
  const UniqueFd copy(
      checked(::open_tree(AT_FDCWD, folder.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "mounting " + folder));
  mount_attr attributes{.attr_set = is_writable ? 0U : MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
  if (mapping_ >= 0) {
    attributes.attr_set |= MOUNT_ATTR_IDMAP;
    attributes.userns_fd = mapping_;
  }
  checked(::mount_setattr(copy.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes),
          "the kernel makes no idmapped mount of " + folder);
  std::string name = make_mount_point();
  checked(::move_mount(copy.get(), "", AT_FDCWD, (stage_.folder() + "/" + name).c_str(), MOVE_MOUNT_F_EMPTY_PATH),
          "mounting " + folder);
  return name;
}

std::string Overlay::mount(const std::string& options, unsigned long flags, HostUser mounter, bool overrides_modes) {
  std::string name = make_mount_point();
  const std::string all_options = fmt::format("{},{}", options, kOverlayOptions);
  run_on_own_thread([&] {
    checked(::chdir(stage_.folder().c_str()), stage_.folder());
    take_mounter_rights(mounter, overrides_modes);
    checked(::mount("overlay", name.c_str(), "overlay", flags | MS_NODEV, all_options.c_str()), "mounting an overlay");
  });
  return name;
}

UniqueFd Overlay::detach(const std::string& mounted) const {
  const std::string path = stage_.folder() + "/" + mounted;
  return UniqueFd(checked(::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), path));
}

void Overlay::add_layer(const std::string& folder) { layers_.push_back(attach(folder, /*is_writable=*/false)); }

void Overlay::add_public_layer(const std::vector<std::string>& folders, const std::string& shown) {
  constexpr HostUser kNobody{65'534, 65'534};
  std::vector<std::string> layers;
  layers.reserve(folders.size());
  for (const std::string& folder : folders) layers.push_back(attach(folder, /*is_writable=*/false));
  const std::string options = fmt::format("lowerdir={},xino=off", fmt::join(layers, ":"));
  layers_.push_back(mount(options, MS_RDONLY, kNobody, /*overrides_modes=*/false) + "/" + shown);
}

UniqueFd Overlay::mount_read_only() {
  if (layers_.size() == 1) layers_.push_back(make_mount_point());  // The kernel wants at least two.
  const std::string options = fmt::format("lowerdir={},xino=off", fmt::join(layers_, ":"));
  return detach(mount(options, MS_RDONLY | MS_NOSUID, root_, /*overrides_modes=*/true));
}

UniqueFd Overlay::mount_writable(const std::string& disk, const std::string& layer, bool is_durable) {
  const std::string work = fmt::format("{}/{}.work", disk, layer);
  if (::mkdir(work.c_str(), 0700) < 0 && errno != EEXIST) checked(-1, work);
  // With xino, all files have one device number, so that `du -x` and `find -xdev` skip none.
  const std::string options =
      fmt::format("lowerdir={0},upperdir={1}/{2},workdir={1}/{2}.work,xino=on{3}", fmt::join(layers_, ":"),
                  attach(disk, /*is_writable=*/true), layer, is_durable ? "" : ",volatile");
  return detach(mount(options, 0, root_, /*overrides_modes=*/true));
}

}  // namespace sandfleet
