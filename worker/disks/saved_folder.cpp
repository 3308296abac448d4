#include "worker/disks/saved_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <stdexcept>

#include "os/error.hpp"
#include "os/files.hpp"
#include "os/pidfd.hpp"
#include "worker/disks/folder_archive.hpp"
#include "worker/disks/space.hpp"

namespace sandfleet {
namespace {

constexpr uid_t kSandboxUser = 1000;  // In the sandbox's user namespace. It is the group's id too.

// These are raw system calls, since libc's would try to change the ids of the parent's other threads too.
void become_sandbox_user(int user_namespace) {
  if (::geteuid() == 0) or_exit(::syscall(SYS_setgroups, 0, nullptr), "dropping groups");
  or_exit(::setns(user_namespace, CLONE_NEWUSER), "entering the sandbox's user namespace");
  or_exit(::syscall(SYS_setresgid, kSandboxUser, kSandboxUser, kSandboxUser), "taking the sandbox's group");
  or_exit(::syscall(SYS_setresuid, kSandboxUser, kSandboxUser, kSandboxUser), "becoming the sandbox's user");
  // This capability opens files whatever their modes, but only those whose owner the namespace maps.
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  capabilities[0].effective = capabilities[0].permitted = CAP_TO_MASK(CAP_DAC_OVERRIDE);
  or_exit(::syscall(SYS_capset, &header, capabilities.data()), "dropping capabilities");
  or_exit(::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "hiding the worker's memory");
}

struct ArchiveJob {
  void (*work)(int folder, int archive);
  std::string description;
  int user_namespace;
  int folder;
  int archive;
  std::span<const UniqueFd> cgroup_files;
};

[[noreturn]] void carry_out_in_child(const ArchiveJob& job, pid_t parent, int report) {
  or_exit(::dup2(report, STDERR_FILENO), "dup2");
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, nullptr);  // The worker's signal handlers must not run here.
  for (const UniqueFd& file : job.cgroup_files) {
    if (file) or_exit(::write(file.get(), "0", 1), "joining the sandbox's cgroup");
  }
  become_sandbox_user(job.user_namespace);
  or_exit(::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "prctl");  // A change of user would have cleared this.
  if (::getppid() != parent) ::_exit(ESRCH);
  or_exit(::dup2(job.folder, STDIN_FILENO), "dup2");
  or_exit(::dup2(job.archive, STDOUT_FILENO), "dup2");
  or_exit(::close_range(STDERR_FILENO + 1, ~0U, 0), "closing the worker's descriptors");
  job.work(STDIN_FILENO, STDOUT_FILENO);
  ::_exit(0);
}

void run_as_sandbox_user(const ArchiveJob& job) {
  const UniqueFd report = memory_file({});
  const pid_t parent = ::getpid();
  const pid_t child = checked(::fork(), "fork");
  if (child == 0) carry_out_in_child(job, parent, report.get());
  int status = 0;
  checked(TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)), "waitpid");
  if (status == 0) return;
  if (WIFSIGNALED(status)) {
    throw std::runtime_error(fmt::format("{}: ended by signal {}{}", job.description, WTERMSIG(status),
                                         WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : ""));
  }
  checked(::lseek(report.get(), 0, SEEK_SET), "lseek");
  throw std::system_error(WEXITSTATUS(status), std::generic_category(),
                          job.description + ": " + read_all(report.get(), job.description));
}

}  // namespace

SandboxFolder::SandboxFolder(int pidfd, const char* place) {
  const int pid = pid_of(pidfd);
  folder_ = open_file(fmt::format("/proc/{}/{}", pid, place), O_PATH | O_DIRECTORY);
  user_namespace_ = open_file(fmt::format("/proc/{}/ns/user", pid), O_RDONLY);
  std::ignore = pid_of(pidfd);  // The process is still there, so both are its own.
}

std::int64_t SandboxFolder::memory_bytes() const {
  struct statfs status{};
  return ::fstatfs(folder_.get(), &status) == 0 ? space_in(status).used : 0;
}

void SandboxFolder::save(const std::string& archive) const {
  const std::string draft = archive + ".new";
  const UniqueFd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  try {
    run_as_sandbox_user({.work = write_folder_archive,
                         .description = "saving a work folder to " + archive,
                         .user_namespace = user_namespace_.get(),
                         .folder = folder_.get(),
                         .archive = file.get()});
    checked(::fsync(file.get()), draft);
    checked(::rename(draft.c_str(), archive.c_str()), archive);
  } catch (const std::runtime_error&) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_folder(std::filesystem::path(archive).replace_filename("."));
}

void SandboxFolder::restore(const std::string& archive, std::span<const UniqueFd> cgroup_files) const {
  const UniqueFd file = open_file(archive, O_RDONLY);
  run_as_sandbox_user({.work = read_folder_archive,
                       .description = "restoring a work folder from " + archive,
                       .user_namespace = user_namespace_.get(),
                       .folder = folder_.get(),
                       .archive = file.get(),
                       .cgroup_files = cgroup_files});
}

}  // namespace sandfleet
