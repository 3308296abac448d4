#include "cli/commands/template/pinned_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdlib>

#include "cli/flags/require.hpp"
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

PinnedFolder::PinnedFolder(const std::filesystem::path& top, const std::filesystem::path& below, mode_t mode) {
  checked(::unshare(CLONE_NEWNS), "this command needs root with the right to mount");
  checked(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keeping mounts from the host");
  UniqueFd folder = open_file(top, O_RDONLY | O_DIRECTORY);
  std::filesystem::path reached = top;
  for (const std::filesystem::path& name : below) {
    reached /= name;
    folder = open_roots_folder(folder, reached, reached == top / below ? mode : 0755);
  }
  checked(::fchmod(folder.get(), mode), "chmod");

  // Not in $TMPDIR, whose path may have characters that skopeo's references cannot, or may be another user's.
  std::string parent = "/tmp/sandfleet-XXXXXX";
  if (::mkdtemp(parent.data()) == nullptr) checked(-1, parent);
  parent_ = parent;
  std::filesystem::create_directory(path());
  checked(::mount(path_of_descriptor(folder.get()).c_str(), path().c_str(), nullptr, MS_BIND, nullptr),
          "mounting " + reached.string());
}

// Removes only empty folders, in case the folder is still mounted.
PinnedFolder::~PinnedFolder() {
  ::umount2(path().c_str(), MNT_DETACH);
  ::rmdir(path().c_str());
  ::rmdir(parent_.c_str());
}

}  // namespace sandfleet
