#include "worker/roots/template_root.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <filesystem>

#include "guest/busybox_free.hpp"
#include "guest/layout.hpp"
#include "guest/switch_root.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/bases/network_files.hpp"
#include "worker/roots/host_system.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;

// The folders of a disk. docs/storage.md describes a sandbox's.
constexpr const char* kLayer = "layer";
constexpr const char* kHostView = "view";

// The folders hide whatever the image has at their paths, so that nothing is mounted through an image's link.
void write_own_files(const std::string& layer, const OwnFiles& own) {
  for (const char* path : kOwnMounts) {
    const std::string folder = layer + path;
    fs::create_directory(folder);
    checked(::setxattr(folder.c_str(), "trusted.overlay.opaque", "y", 1, 0), folder);
  }
  fs::create_directory(layer + "/tmp");
  fs::permissions(layer + "/tmp", fs::perms::all | fs::perms::sticky_bit);
  for (const std::string& folder : own.folders) fs::create_directories(layer + folder);
  for (const auto& [path, target] : own.links) fs::create_symlink(target, layer + path);
  for (const auto& [path, bytes, is_executable] : own.files)
    write_file(layer + path, bytes, is_executable ? 0555 : 0444);
  for (const char* device : kSandboxDevices) write_file(layer + device, "", 0444);
}

// The functions from here to `prepare_system` run inside the root, so that an image's links lead nowhere else.

// The old file may be a link, or a FIFO that would block.
void put_anew(const fs::path& path, std::string_view text, mode_t mode = 0644) {
  fs::create_directories(path.parent_path());
  fs::remove(path);
  write_file(path, text, mode);
}

void append_line(const char* path, const std::string& line) {
  const std::string text = read_account_file(path);
  put_anew(path, text + (text.empty() || text.ends_with('\n') ? "" : "\n") + line + "\n");
}

void add_user_with_sudo(const Template& spec) {
  if (!look_up_account("user")) {
    int id = layout::kUserId;
    while (!look_up_account(std::to_string(id)).value_or(UserAccount()).name.empty()) {
      if (++id == layout::kUserId + 16) throw std::runtime_error("it has no `user`, and the uids from 1000 are taken");
    }
    const std::string home = spec.work_folder.starts_with("/home/") ? spec.work_folder : "/home/user";
    const char* shell = fs::exists("/bin/bash") ? "/bin/bash" : "/bin/sh";
    append_line("/etc/passwd", fmt::format("user:*:{0}:{0}::{1}:{2}", id, home, shell));
    if (!look_up_account("0:user")) append_line("/etc/group", fmt::format("user:*:{}:", id));
  }
  put_anew("/etc/sudoers.d/sandfleet",
           "user ALL=(ALL:ALL) NOPASSWD: ALL\n"
           "Defaults env_keep += \"http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY OMP_NUM_THREADS\"\n"
           "Defaults env_keep += \"SSL_CERT_FILE *_CA_BUNDLE *_CAINFO PIP_CERT NODE_EXTRA_CA_CERTS\"\n",
           0440);
}

void make_folder_for(const UserAccount& account, const std::string& folder) {
  if (fs::create_directories(folder)) checked(::chown(folder.c_str(), account.uid, account.gid), folder);
}

// A link and not a mount, so that a package can still install a `free` of its own.
void replace_busybox_free() {
  for (const char* path : kPlacesOfFree) {
    if (!is_busybox(path)) continue;
    fs::remove(path);
    fs::create_symlink(kOwnFree, path);
  }
}

// An image's link could lead the mount over the guest, and a writable mount would then choose what runs in the base.
void make_mount_point(const std::string& target, const Template& spec) {
  fs::create_directories(target);
  if (!spec.image().empty() && fs::canonical(target) != target)
    throw std::runtime_error(fmt::format("its image has a link in {}, where the template has a mount", target));
}

UserAccount prepare_system(const Template& spec) {
  for (const auto& [path, text] : network_files(spec)) put_anew(path, text);
  put_anew("/etc/hostname", "sandbox\n");
  if (fs::create_directories("/var/tmp")) fs::permissions("/var/tmp", fs::perms::all | fs::perms::sticky_bit);
  if (spec.has_own_system()) replace_busybox_free();
  if (spec.user == "user") add_user_with_sudo(spec);
  const std::optional<UserAccount> account = look_up_account(spec.user);
  if (!account) throw std::runtime_error(fmt::format("its user, {}, is not in its /etc/passwd", spec.user));
  if (spec.user == "user") make_folder_for(*account, account->home);
  make_folder_for(*account, spec.work_folder);
  for (const Mount& mount : spec.mounts) make_mount_point(mount.target, spec);
  return *account;
}

}  // namespace

TemplateRoot::TemplateRoot(DiskStore& disks, const Template& spec, const OwnFiles& own_files, const UniqueFd& packages,
                           const std::optional<DaemonIds>& daemon)
    : scratch_(disks.scratch_folder()), work_folder_(spec.work_folder) {
  if (!spec.image().empty()) image_ = open_image(kImageStore, spec.image());
  if (packages) {
    packages_file_ = copy_descriptor(packages.get());
    use_files_as_daemon(
        daemon, [&] { packages_ = read_template_packages(path_of_descriptor(packages_file_.get()), /*system=*/""); });
  }
  disk_ = disks.create(256 * kMiB, /*files=*/30'000);
  disk_->use_spare_room([&] { write_top_layer(spec, own_files); });  // Resuming on a full host needs a base too.
}

std::string TemplateRoot::top_layer() const { return disk_->top() + "/" + kLayer; }

void TemplateRoot::write_top_layer(const Template& spec, const OwnFiles& own_files) {
  const std::string layer = top_layer();
  fs::create_directory(layer);
  if (!image_) write_host_system(layer, disk_->top() + "/" + kHostView, spec, packages_);
  write_own_files(layer, own_files);

  Overlay overlay(scratch_, /*mapping=*/-1, /*root=*/{});
  add_system(overlay);
  const UniqueFd root = overlay.mount_writable(disk_->top(), kLayer, /*is_durable=*/false);
  run_on_own_thread([&] {
    checked(::fchdir(root.get()), "entering the template's root");
    checked(::chroot("."), "entering the template's root");
    account_ = prepare_system(spec);
  });
}

void TemplateRoot::add_system(Overlay& overlay) const {
  if (!image_) return add_host_programs(overlay, disk_->top() + "/" + kHostView, packages_.folder);
  for (const std::string& layer : image_->layers) overlay.add_layer(layer);
}

UniqueFd TemplateRoot::mount_read_only(int mapping) const {
  Overlay overlay(scratch_, mapping, /*root=*/{});
  overlay.add_layer(top_layer());
  add_system(overlay);
  return overlay.mount_read_only();
}

// Mounting an overlay makes a few files. A full disk must still be mounted, and writable, so that files can be deleted.
// So some empty files hold inodes for that, from one mount to the next.
UniqueFd TemplateRoot::mount_writable(const Disk& disk, int mapping, HostUser root) const {
  constexpr int kSpareInodes = 4;
  const auto spare = [&disk](int number) { return fmt::format("{}/spare{}", disk.top(), number); };
  UniqueFd mount;
  disk.use_spare_room([&] {
    for (int number = 0; number < kSpareInodes; ++number) fs::remove(spare(number));
    mount = mount_layer_of(disk, mapping, root);
    for (int number = 0; number < kSpareInodes; ++number) ::mknod(spare(number).c_str(), S_IFREG | 0600, 0);
  });
  return mount;
}

UniqueFd TemplateRoot::mount_layer_of(const Disk& disk, int mapping, HostUser root) const {
  const std::string layer = disk.top() + "/" + kLayer;
  fs::create_directory(layer);
  if (fs::exists(disk.path()) && ::rmdir(disk.path().c_str()) < 0) {
    fs::create_directories(fs::path(layer + work_folder_).parent_path());
    fs::rename(disk.path(), layer + work_folder_);
  }
  Overlay overlay(scratch_, mapping, root);
  overlay.add_layer(top_layer());
  add_system(overlay);
  return overlay.mount_writable(disk.top(), kLayer, /*is_durable=*/true);
}

UniqueFd mount_image(const DiskStore& disks, const OpenImage& image) {
  Overlay overlay(disks.scratch_folder(), /*mapping=*/-1, /*root=*/{});
  for (const std::string& layer : image.layers) overlay.add_layer(layer);
  return overlay.mount_read_only();
}

}  // namespace sandfleet
