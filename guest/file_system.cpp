#include "guest/file_system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <memory>

#include "guest/file_metadata.hpp"
#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr uid_t kOverflowUid = 65'534;  // Stands for any owner that the sandbox does not have.

[[noreturn]] void fail(int error, const std::string& path) {
  throw std::system_error(error, std::generic_category(), path);
}

WallTime time_of(const timespec& time) {
  const std::chrono::seconds seconds(std::clamp<time_t>(time.tv_sec, 0, 9'000'000'000));
  return WallTime(seconds + Duration(time.tv_nsec / 1000));
}

FileEntry entry_at(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) < 0) fail(errno == ENOTDIR ? ENOENT : errno, path);
  FileEntry entry{.path = path,
                  .mode = status.st_mode,
                  .target_mode = status.st_mode,
                  .size = static_cast<std::uint64_t>(status.st_size),
                  .modified = time_of(status.st_mtim),
                  .is_users = status.st_uid != 0 && status.st_uid != kOverflowUid,
                  .uid = status.st_uid,
                  .gid = status.st_gid,
                  .accessed = time_of(status.st_atim),
                  .changed = time_of(status.st_ctim)};
  if (S_ISLNK(status.st_mode)) {
    std::array<char, PATH_MAX> target{};
    entry.link_target.assign(target.data(), checked(::readlink(path.c_str(), target.data(), target.size()), path));
    entry.target_mode = ::stat(path.c_str(), &status) == 0 ? status.st_mode : 0;
  }
  entry.metadata = metadata_of(path);
  return entry;
}

// Whether a file of /proc is outside the folders of processes, whatever links led to it.
bool is_of_whole_system(const UniqueFd& file) {
  constexpr std::string_view kProc = "/proc/";
  std::array<char, PATH_MAX> real{};
  const ssize_t size = ::readlink(("/proc/self/fd/" + std::to_string(file.get())).c_str(), real.data(), real.size());
  const std::string_view path(real.data(), std::max<ssize_t>(size, 0));
  return path.starts_with(kProc) && path.find_first_of("0123456789") != kProc.size();
}

void list(const std::string& folder, int depth, std::vector<FileEntry>& entries) {
  for (const std::string& name : names_in(folder)) {
    if (entries.size() == kMostListedEntries) fail(E2BIG, folder);
    try {
      entries.push_back(entry_at(path_below(folder, name)));
      if (depth > 1 && S_ISDIR(entries.back().mode)) list(path_below(folder, name), depth - 1, entries);
    } catch (const std::system_error& error) {
      // Skip an entry that has vanished or cannot be read, and list the rest.
      if (error.code().value() == E2BIG) throw;
    }
  }
}

void make_folder(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) fail(S_ISDIR(status.st_mode) ? EEXIST : ENOTDIR, path);
  make_parent_folders(path);
  checked(::mkdir(path.c_str(), 0755), path);
}

void remove_tree(const std::string& path) {
  const auto remove_one = [](const char* each, const struct stat* /*status*/, int /*kind*/, FTW* /*place*/) {
    return ::remove(each) == 0 || errno == ENOENT ? 0 : -1;
  };
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the supervisor has one thread.
  if (::nftw(path.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT) fail(errno, path);
}

void copy_tree(const std::string& from, const std::string& to) {
  const FileEntry entry = entry_at(from);
  if (S_ISLNK(entry.mode)) {
    checked(::symlink(entry.link_target.c_str(), to.c_str()), to);
  } else if (S_ISDIR(entry.mode)) {
    checked(::mkdir(to.c_str(), (entry.mode & 0777) | 0700), to);
    for (const std::string& name : names_in(from)) copy_tree(path_below(from, name), path_below(to, name));
  } else {
    struct stat status{};
    const UniqueFd source = open_regular_file(from, O_RDONLY, status);
    const UniqueFd copy = open_file(to, O_WRONLY | O_CREAT | O_EXCL, entry.mode & 0777);
    while (checked(::sendfile(copy.get(), source.get(), nullptr, INT_MAX), to) > 0) continue;
    replace_metadata(to, entry.metadata);
  }
}

// /tmp and the work folder are separate mounts, which rename cannot cross, so a move may have to copy.
void move_tree(const std::string& from, const std::string& to) {
  entry_at(from);  // Throws if the source is missing, before any parent folder is made.
  make_parent_folders(to);
  if (::rename(from.c_str(), to.c_str()) == 0) return;
  if (errno != EXDEV) fail(errno, from);
  checked(::faccessat(AT_FDCWD, from.substr(0, from.rfind('/') + 1).c_str(), W_OK, AT_EACCESS), from);
  const std::string draft = to + ".sandfleet-moving";
  try {
    copy_tree(from, draft);
    checked(::rename(draft.c_str(), to.c_str()), to);
  } catch (const std::system_error&) {
    remove_tree(draft);
    throw;
  }
  remove_tree(from);
}

}  // namespace

void make_parent_folders(const std::string& path) {
  for (auto slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (::mkdir(path.substr(0, slash).c_str(), 0755) < 0 && errno != EEXIST) checked(-1, path);
  }
}

// The mode comes second, because a change of owner clears the set-id bits.
void set_rights(const std::string& path, const FileRights& rights) {
  if (rights.uid || rights.gid) checked(::chown(path.c_str(), rights.uid.value_or(-1), rights.gid.value_or(-1)), path);
  if (rights.mode) checked(::chmod(path.c_str(), *rights.mode), path);
}

UniqueFd open_regular_file(const std::string& path, int flags, struct stat& status) {
  UniqueFd file = open_file(path, flags | O_NONBLOCK | O_NOCTTY, 0644);
  struct statfs file_system{};
  checked(::fstat(file.get(), &status), path);
  checked(::fstatfs(file.get(), &file_system), path);
  if (S_ISDIR(status.st_mode)) fail(EISDIR, path);
  const bool is_in_proc = file_system.f_type == PROC_SUPER_MAGIC;
  if (!S_ISREG(status.st_mode) || (is_in_proc && (flags != O_RDONLY || !is_of_whole_system(file)))) fail(ENXIO, path);
  return file;
}

std::vector<std::string> names_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(folder.c_str()), ::closedir);
  if (!stream) fail(errno, folder);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(stream.get())) {  // NOLINT(concurrency-mt-unsafe)
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::string path_below(const std::string& folder, const std::string& name) {
  return folder.empty() || folder.ends_with('/') ? folder + name : folder + '/' + name;
}

bool is_real_folder(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void require_folder(const std::string& path) {
  const UniqueFd folder = open_file(path, O_PATH | O_DIRECTORY);
  const UniqueFd inside(checked(::openat(folder.get(), ".", O_PATH | O_CLOEXEC), path));
}

std::vector<FileEntry> carry_out(const FileRequest& request) {
  std::vector<FileEntry> entries;
  switch (request.operation) {
    case FileOperation::stat:
      return {entry_at(request.path)};
    case FileOperation::list:
      list(request.path, request.depth, entries);
      break;
    case FileOperation::make_folder:
      make_folder(request.path);
      [[fallthrough]];
    case FileOperation::set_rights:
      set_rights(request.path, request.rights);
      return {entry_at(request.path)};
    case FileOperation::move:
      move_tree(request.path, request.destination);
      return {entry_at(request.destination)};
    case FileOperation::remove:
      remove_tree(request.path);
      break;
  }
  return entries;
}

}  // namespace sandfleet
