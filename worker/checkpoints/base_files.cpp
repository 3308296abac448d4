#include "worker/checkpoints/base_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include "guest/layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/checkpoints/criu.hpp"

namespace sandfleet {
namespace {

namespace fs = std::filesystem;
using Inode = std::pair<dev_t, std::uint64_t>;

struct statx status_of(int folder, const std::string& path) {
  struct statx status{};
  checked(::statx(folder, path.c_str(), AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &status), path);
  return status;
}

Inode inode_in(const struct statx& status) {
  return {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

std::set<std::uint64_t> mount_ids_of(pid_t init) {
  std::istringstream lines(read_file(fmt::format("/proc/{}/mountinfo", init)));
  std::set<std::uint64_t> ids;
  for (std::string line; std::getline(lines, line);) ids.insert(std::stoull(line));
  return ids;
}

// After a restore, a guest's file that a process has mapped shows under a path of CRIU's.
std::map<Inode, std::string> guest_paths_of(pid_t init) {
  std::map<Inode, std::string> paths;
  for (const fs::directory_entry& file :
       fs::directory_iterator(fmt::format("/proc/{}/root{}", init, layout::kPayload))) {
    if (fs::is_regular_file(file.symlink_status()))
      paths[inode_in(status_of(AT_FDCWD, file.path()))] = fs::path(layout::kPayload) / file.path().filename();
  }
  return paths;
}

bool is_guest_file(const BaseFile& file) { return fs::path(file.path).parent_path() == layout::kPayload; }

}  // namespace

std::vector<BaseFile> find_base_files(const Cgroup& cgroup, pid_t init) {
  const std::set<std::uint64_t> own_mounts = mount_ids_of(init);
  const std::map<Inode, std::string> guest_paths = guest_paths_of(init);
  std::vector<BaseFile> files;
  std::set<std::string> keys;
  const auto consider = [&](const fs::path& link) {
    struct statx status{};
    // A process whose first thread has ended has no links, and CRIU refuses it.
    if (::statx(AT_FDCWD, link.c_str(), 0, STATX_BASIC_STATS | STATX_MNT_ID, &status) < 0) return;
    const bool is_file = S_ISREG(status.stx_mode) || S_ISCHR(status.stx_mode);
    if (!is_file || status.stx_nlink == 0 || own_mounts.contains(status.stx_mnt_id)) return;
    std::string key = fmt::format("file[{:x}:{:x}]", status.stx_mnt_id, status.stx_ino);
    if (!keys.insert(key).second) return;
    const auto of_guest = guest_paths.find(inode_in(status));
    std::string path = of_guest == guest_paths.end() ? fs::read_symlink(link).string() : of_guest->second;
    // Shared memory and the like have no path, and CRIU saves them itself.
    if (!path.starts_with('/') || path.starts_with("/memfd:") || path.starts_with("/SYSV")) return;
    const std::int64_t modified_s = S_ISREG(status.stx_mode) ? status.stx_mtime.tv_sec : 0;
    files.push_back({std::move(key), std::move(path), static_cast<std::int64_t>(status.stx_size), modified_s});
  };
  const fs::path pid_namespace = fmt::format("/proc/{}/ns/pid", init);
  for (const pid_t process : cgroup.processes()) {
    const fs::path own = fmt::format("/proc/{}", process);
    // The worker's child that answers passed calls is in the cgroup too.
    if (std::error_code has_ended; !fs::equivalent(own / "ns/pid", pid_namespace, has_ended)) continue;
    consider(own / "exe");
    for (const char* links : {"map_files", "fd"}) {
      std::error_code has_ended;
      for (const fs::path& link : fs::directory_iterator(own / links, has_ended)) consider(link);
    }
  }
  return files;
}

UniqueFd open_base_file(const BaseFile& file, int base_root, const std::string& guest_files) {
  if (is_guest_file(file))
    return open_file(fs::path(guest_files) / fs::path(file.path).filename(), O_PATH | O_NOFOLLOW);
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  UniqueFd opened(static_cast<int>(::syscall(SYS_openat2, base_root, file.path.c_str(), &how, sizeof how)));
  if (opened) {
    const struct statx status = status_of(opened.get(), "");
    const std::int64_t modified_s = S_ISREG(status.stx_mode) ? status.stx_mtime.tv_sec : 0;
    if (std::cmp_equal(status.stx_size, file.bytes) && modified_s == file.modified_s) return opened;
  }
  throw CheckpointFailure(fmt::format("its template's {:.200}, which its processes use, has changed since", file.path));
}

}  // namespace sandfleet
