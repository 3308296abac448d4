#include "cli/commands/template/mounted_store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdlib>

#include "cli/flags/require.hpp"
#include "images/open_image.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

UniqueFd open_roots_folder(const UniqueFd& parent, const std::filesystem::path& path, mode_t mode) {
  const std::string name = path.filename();
  if (::mkdirat(parent.get(), name.c_str(), mode) < 0 && errno != EEXIST) checked(-1, path.string());
  UniqueFd folder(checked(::openat(parent.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                          path.string() + " must be a folder, and not a link"));
  struct stat status{};
  checked(::fstat(folder.get(), &status), path.string());
  require(status.st_uid == 0 && (status.st_mode & 022) == 0, path.string() + " must belong to root alone");
  return folder;
}

}  // namespace

MountedStore::MountedStore(const DataFolder& data) {
  checked(::unshare(CLONE_NEWNS), "images need root with the right to mount");
  checked(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keeping mounts from the host");
  const std::filesystem::path worker_path = data.path() + "/worker";
  const UniqueFd worker = open_roots_folder(open_file(data.path(), O_RDONLY | O_DIRECTORY), worker_path, 0755);
  const UniqueFd store = open_roots_folder(worker, worker_path / kImageStore, 0700);
  // Images have programs that are setuid root, so no other user may reach them.
  checked(::fchmod(store.get(), 0700), "chmod");

  // Not in $TMPDIR, whose path may have characters that skopeo's references cannot, or may be another user's.
  std::string parent = "/tmp/sandfleet-XXXXXX";
  if (::mkdtemp(parent.data()) == nullptr) checked(-1, parent);
  parent_ = parent;
  std::filesystem::create_directory(path());
  checked(::mount(fmt::format("/proc/self/fd/{}", store.get()).c_str(), path().c_str(), nullptr, MS_BIND, nullptr),
          "mounting the image store");
}

// Removes only empty folders, in case the store is still mounted.
MountedStore::~MountedStore() {
  ::umount2(path().c_str(), MNT_DETACH);
  ::rmdir(path().c_str());
  ::rmdir(parent_.c_str());
}

bool has_image_store(const DataFolder& data) {
  return ::access(fmt::format("{}/worker/{}", data.path(), kImageStore).c_str(), F_OK) == 0;
}

}  // namespace sandfleet
