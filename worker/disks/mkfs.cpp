#include "worker/disks/mkfs.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "os/argument_list.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "worker/disks/loop_mount.hpp"

namespace sandfleet {
namespace {

struct Mkfs {
  const char* file_system;
  const char* program;
  const char* package;
};
constexpr Mkfs kMkfsXfs{"xfs", "mkfs.xfs", "xfsprogs"};
constexpr Mkfs kMkfsExt4{"ext4", "mke2fs", "e2fsprogs"};

// PATH is not searched: it may come from the unprivileged user who started the worker through sudo.
std::string path_of(const Mkfs& mkfs) {
  for (const char* folder : {"/usr/sbin/", "/sbin/", "/usr/bin/", "/usr/local/sbin/"}) {
    std::string path = std::string(folder) + mkfs.program;
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  throw std::runtime_error(fmt::format("{} is missing: install the package {}", mkfs.program, mkfs.package));
}

void run_to_end(const std::vector<std::string>& command) {
  const std::vector<char*> argv = pointers_to(command);
  const std::array<char*, 1> no_environment{};

  Pipe output = make_pipe();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, output.write.get(), fd);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), no_environment.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);

  output.write.reset();
  const std::string text = read_all(output.read.get(), command[0]);
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)), "waitpid");
  if (status != 0) throw std::runtime_error(command[0] + " failed: " + text.substr(0, text.find_last_not_of('\n') + 1));
}

void make_image(const Mkfs& mkfs, const std::string& image, std::int64_t bytes, std::vector<std::string> arguments) {
  const UniqueFd file = open_file(image, O_WRONLY | O_CREAT | O_EXCL, 0600);
  try {
    checked(::ftruncate(file.get(), bytes / kBlockBytes * kBlockBytes), image);
    arguments.insert(arguments.begin(), path_of(mkfs));
    arguments.push_back(image);
    run_to_end(arguments);
    checked(::fsync(file.get()), image);
  } catch (const std::runtime_error&) {
    ::unlink(image.c_str());
    throw;
  }
}

}  // namespace

void require_file_systems() {
  for (const Mkfs& mkfs : {kMkfsXfs, kMkfsExt4}) {
    std::ignore = path_of(mkfs);
    const UniqueFd context(::fsopen(mkfs.file_system, FSOPEN_CLOEXEC));  // This loads the kernel's module.
    checked(context.get(), fmt::format("the kernel cannot mount {}", mkfs.file_system));
  }
}

void make_backing_image(const std::string& image, std::int64_t bytes) {
  make_image(kMkfsXfs, image, bytes,
             {"-q", "-m", "reflink=1", "-s", fmt::format("size={}", kBlockBytes), "-l",
              fmt::format("size={}", kBackingLogBytes)});
}

void make_disk_image(const std::string& image, std::int64_t bytes, int files, const std::string& skeleton) {
  constexpr std::int64_t kInodeBytes = 256;
  constexpr std::int64_t kOwnInodes = 16;  // ext4 takes 11, and the skeleton a few.
  const std::int64_t inodes = files + kOwnInodes;
  const std::int64_t journal_mib = std::clamp<std::int64_t>(bytes >> 26, 4, 16);
  // mke2fs wants as much space beside the journal as in it. The 2% cover the bitmaps and ext4's own reserve.
  const std::int64_t journal_bytes = journal_mib << 20;
  const std::int64_t overhead = inodes * kInodeBytes * 51 / 50 + std::min<std::int64_t>(bytes / 50, 16 << 20) +
                                bytes / 4096 + journal_bytes + (2 << 20);
  // The features are listed in full, so that the format does not depend on the host's mke2fs.conf. The inode tables and
  // the journal need no zeroing in a sparse file, and a backup of the superblock would only take space.
  make_image(kMkfsExt4, image, std::max(bytes, journal_bytes) + overhead,
             {"-q", "-F", "-m0", "-Tdefault", fmt::format("-b{}", kBlockBytes), fmt::format("-I{}", kInodeBytes),
              fmt::format("-N{}", inodes), fmt::format("-Jsize={}", journal_mib),
              "-Onone,has_journal,extent,flex_bg,filetype,dir_index,dir_nlink,ext_attr,extra_isize,large_file",
              "-Ohuge_file,metadata_csum,sparse_super,sparse_super2",
              "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", "-d", skeleton});
}

}  // namespace sandfleet
