#include "guest/switch_root.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <string_view>

namespace sandfleet {
namespace {

int move_to(int mount, const char* path) {
  return ::move_mount(mount, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS);
}

// `path` is followed by a NUL.
void move_aside(std::string_view path) {
  constexpr std::string_view kEnding = ".moved";
  constexpr int kMostDigits = 10;
  std::array<char, PATH_MAX + kEnding.size() + kMostDigits> aside{};
  char* const digits = std::ranges::copy(kEnding, std::ranges::copy(path, aside.data()).out).out;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  for (int copy = 2; ::renameat2(AT_FDCWD, path.data(), AT_FDCWD, aside.data(), RENAME_NOREPLACE) < 0; ++copy) {
    if (errno != EEXIST) return;
    std::to_chars(digits, digits + kMostDigits, copy);
  }
}

}  // namespace

int switch_root(int root, std::span<CarriedMount> carried) {
  for (CarriedMount& mount : carried) {
    mount.copy.reset(::open_tree(AT_FDCWD, mount.path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE));
    if (!mount.copy) return -1;
  }
  // pivot_root needs the new root attached somewhere. With "." twice it leaves the old root on top, to be unmounted.
  if (move_to(root, "/proc") < 0 || ::fchdir(root) < 0 || ::syscall(SYS_pivot_root, ".", ".") < 0 ||
      ::umount2(".", MNT_DETACH) < 0)
    return -1;
  for (const CarriedMount& mount : carried) {
    if (attach_mount(mount.copy.get(), mount.path) < 0) return -1;
  }
  return 0;
}

bool make_folders(const char* path) {
  std::array<char, PATH_MAX> folder{};
  const std::size_t size = std::string_view(path).copy(folder.data(), folder.size() - 1);
  struct stat root{};
  ::stat("/", &root);
  struct stat parent = root;
  bool is_new = false;
  for (std::size_t end = 1; end <= size; ++end) {
    if (end < size && path[end] != '/') continue;
    folder[end] = '\0';
    if (struct stat status{}; ::stat(folder.data(), &status) == 0 && S_ISDIR(status.st_mode)) {
      parent = status;
    } else {
      if (parent.st_dev == root.st_dev) move_aside({folder.data(), end});  // Any other file may be shared.
      is_new = ::mkdir(folder.data(), 0755) == 0;
      // Only root may give a folder away, and anyone else's folders are their own already.
      [[maybe_unused]] const int result = is_new ? ::lchown(folder.data(), parent.st_uid, parent.st_gid) : 0;
    }
    folder[end] = path[end];
  }
  return is_new;
}

int attach_mount(int mount, const char* path) {
  if (move_to(mount, path) == 0) return 0;
  make_folders(path);
  return move_to(mount, path);
}

}  // namespace sandfleet
