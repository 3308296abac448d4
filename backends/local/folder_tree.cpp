#include "backends/local/folder_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <functional>
#include <memory>

#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

constexpr int kDeepest = 128;

// Calls `visit` for each entry, until `visit` returns false. Returns false if the folder cannot be opened.
bool for_each_in(int parent, const char* name, const std::function<bool(int, const char*, const struct stat&)>& visit) {
  const int fd = ::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return false;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::fdopendir(fd), ::closedir);
  if (!folder) checked(-1, "fdopendir");
  while (const dirent* entry = ::readdir(folder.get())) {  // NOLINT(concurrency-mt-unsafe): the stream is not shared.
    const std::string_view child = entry->d_name;
    struct stat status{};
    if (child == "." || child == ".." || ::fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
    if (!visit(fd, entry->d_name, status)) break;
  }
  return true;
}

void measure(int parent, const char* name, int depth, FolderUsage enough, FolderUsage& usage) {
  const auto add = [&](int folder, const char* child, const struct stat& status) {
    usage.bytes +=
        status.st_blocks * 512 /
        (S_ISDIR(status.st_mode) ? 1 : std::max<std::int64_t>(1, static_cast<std::int64_t>(status.st_nlink)));
    ++usage.files;
    if (S_ISDIR(status.st_mode)) measure(folder, child, depth + 1, enough, usage);
    return usage.bytes <= enough.bytes && usage.files <= enough.files;
  };
  if (depth > kDeepest || (!for_each_in(parent, name, add) && errno == EACCES)) usage.files = enough.files + 1;
}

// Folders that are too deep are moved up into `top`, for a later pass.
void empty_out(int top, int parent, const char* name, int depth) {
  std::ignore = ::fchmodat(parent, name, 0700, 0);
  for_each_in(parent, name, [&](int folder, const char* child, const struct stat& status) {
    if (!S_ISDIR(status.st_mode)) return checked(::unlinkat(folder, child, 0), child) == 0;
    if (depth == kDeepest) {
      std::ignore = ::fchmodat(folder, child, 0700, 0);
      return checked(::renameat(folder, child, top, random_hex(32).c_str()), child) == 0;
    }
    empty_out(top, folder, child, depth + 1);
    return checked(::unlinkat(folder, child, AT_REMOVEDIR), child) == 0;
  });
}

}  // namespace

void make_private_folder(const std::string& path, uid_t owner) {
  checked(::mkdir(path.c_str(), 0700), path);
  if (owner != ::geteuid()) checked(::chown(path.c_str(), owner, owner), path);
}

FolderUsage measure_folder(const std::string& path, FolderUsage enough) {
  FolderUsage usage;
  measure(AT_FDCWD, path.c_str(), 0, enough, usage);
  return usage;
}

void remove_folder(const std::string& path) {
  while (::rmdir(path.c_str()) < 0 && errno != ENOENT) {
    if (errno != ENOTEMPTY) checked(-1, path);
    empty_out(open_file(path, O_PATH | O_DIRECTORY).get(), AT_FDCWD, path.c_str(), 0);
  }
}

}  // namespace sandfleet
