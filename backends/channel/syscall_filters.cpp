#include "backends/channel/syscall_filters.hpp"

#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <vector>

#include "os/error.hpp"
#include "os/files.hpp"

namespace sandfleet {
namespace {

constexpr const char* kOrdinaryCalls =
    // Descriptors
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range dup dup2 dup3 "
    "fcntl ioctl flock pipe pipe2 sendfile copy_file_range splice tee eventfd eventfd2 memfd_create "
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
    // Files
    "open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents "
    "getdents64 getcwd chdir fchdir rename renameat renameat2 mkdir mkdirat rmdir link linkat unlink unlinkat symlink "
    "symlinkat readlink readlinkat mknod mknodat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask "
    "truncate ftruncate fallocate fsync fdatasync syncfs sync_file_range fadvise64 readahead "
    "utime utimes futimesat utimensat "
    "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr "
    "lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch "
    // Memory
    "brk mmap munmap mremap mprotect madvise msync mlock mlock2 munlock mlockall munlockall membarrier "
    "pkey_alloc pkey_free pkey_mprotect shmget shmat shmdt shmctl semget semop semtimedop semctl "
    // Processes and threads
    "clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid "
    "setsid pidfd_open pidfd_send_signal set_tid_address set_robust_list rseq arch_prctl prctl futex futex_waitv "
    "getrlimit setrlimit prlimit64 getrusage getpriority setpriority getcpu sched_yield sched_getaffinity "
    "sched_setaffinity sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr "
    "sched_get_priority_max sched_get_priority_min sched_rr_get_interval "
    // User and group ids, which cannot be changed without capabilities
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid setregid "
    "setresgid setfsgid setgroups capget capset "
    // Signals and time
    "kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
    "rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause restart_syscall alarm getitimer setitimer "
    "timer_create timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime "
    "timerfd_gettime nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times "
    // Sockets, once made
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto sendmsg sendmmsg "
    "recvfrom recvmsg recvmmsg "
    // The machine
    "uname sysinfo getrandom";

// Unlisted calls get ENOSYS, on which libraries fall back to older calls. These get EPERM, to show that they are
// refused on purpose.
constexpr const char* kForbiddenCalls =
    "io_uring_setup io_uring_enter io_uring_register bpf keyctl add_key request_key userfaultfd perf_event_open";

// Forbidden too, but for the templates that SystemCalls names.
constexpr const char* kDebuggingCalls = "ptrace process_vm_readv process_vm_writev";
constexpr const char* kRootSwitchingCalls = "setns chroot pivot_root umount2";

// What Docker allows beyond kOrdinaryCalls, and programs on a whole machine use.
constexpr const char* kWorkspaceCalls =
    "personality sched_setattr ioprio_get ioprio_set get_robust_list adjtimex clock_adjtime "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self "
    "msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr";

class Filter {
 public:
  explicit Filter(std::uint32_t default_action) : context_(seccomp_init(default_action), seccomp_release) {
    check(context_ ? 0 : -EINVAL);
    check(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  }

  void sort_as_tree() { check(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2)); }

  // `names` is separated by spaces. A name that this architecture or this libseccomp lacks is skipped.
  void add(std::uint32_t action, const char* names, const std::vector<scmp_arg_cmp>& conditions = {}) {
    std::istringstream list(names);
    for (std::string name; list >> name;) {
      const int number = seccomp_syscall_resolve_name(name.c_str());
      if (number < 0) continue;
      check(seccomp_rule_add_array(context_.get(), action, number, static_cast<unsigned>(conditions.size()),
                                   conditions.data()));
    }
  }

  [[nodiscard]] std::string compile() const {
    const UniqueFd file = memory_file({});
    check(seccomp_export_bpf(context_.get(), file.get()));
    checked(::lseek(file.get(), 0, SEEK_SET), "lseek");
    return read_all(file.get(), "the seccomp filter");
  }

 private:
  static void check(int result) {
    if (result < 0) throw std::system_error(-result, std::generic_category(), "building the seccomp filter");
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_;
};

// The kernel ignores the upper half of an int argument, so a rule must too.
scmp_arg_cmp int_argument_is(unsigned index, std::uint32_t value) {
  return {index, SCMP_CMP_MASKED_EQ, 0xffff'ffff, value};
}

// The socket through which a new sandbox's nftables rules are loaded, before any program runs in it.
std::vector<scmp_arg_cmp> netfilter_socket() {
  return {int_argument_is(0, AF_NETLINK), int_argument_is(2, NETLINK_NETFILTER)};
}

Filter allowlist(SystemCalls calls) {
  Filter filter(SCMP_ACT_ERRNO(ENOSYS));
  filter.sort_as_tree();
  filter.add(SCMP_ACT_ALLOW, kOrdinaryCalls);
  filter.add(SCMP_ACT_ERRNO(EPERM), kForbiddenCalls);
  filter.add(calls >= SystemCalls::workspace ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), kDebuggingCalls);
  filter.add(calls >= SystemCalls::root ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM), kRootSwitchingCalls);
  if (calls >= SystemCalls::workspace) filter.add(SCMP_ACT_ALLOW, kWorkspaceCalls);

  // The rarer families and protocols are where kernel bugs are found, and vsock reaches out of a network namespace.
  filter.add(SCMP_ACT_ALLOW, "socket socketpair", {int_argument_is(0, AF_UNIX)});
  filter.add(SCMP_ACT_ALLOW, "socket", {int_argument_is(0, AF_NETLINK), int_argument_is(2, NETLINK_ROUTE)});
  return filter;
}

std::string compile_base_filter(SystemCalls calls, bool has_network) {
  Filter filter = allowlist(calls);
  filter.add(SCMP_ACT_ALLOW, "clone3 unshare move_mount seccomp");
  filter.add(SCMP_ACT_ALLOW, "sync");  // An error here would outrank the sandbox's filter, which passes the call on.
  if (has_network) filter.add(SCMP_ACT_ALLOW, "socket", netfilter_socket());
  // A remount could make writable a read-only mount that the worker has passed in.
  if (calls != SystemCalls::builder) filter.add(SCMP_ACT_ALLOW, "mount", {{3, SCMP_CMP_MASKED_EQ, MS_REMOUNT, 0}});
  if (calls == SystemCalls::builder) filter.add(SCMP_ACT_ALLOW, "mount sethostname");  // A builder gets no such mount.
  if (calls >= SystemCalls::root) {
    filter.add(SCMP_ACT_ALLOW, "open_tree");
    // `ss` lists the sandbox's sockets through this.
    filter.add(SCMP_ACT_ALLOW, "socket", {int_argument_is(0, AF_NETLINK), int_argument_is(2, NETLINK_SOCK_DIAG)});
    // sudo, su and useradd give up on any error but the one that means a kernel without auditing.
    filter.add(SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket",
               {int_argument_is(0, AF_NETLINK), int_argument_is(2, NETLINK_AUDIT)});
  }
  for (const int family : {AF_INET, AF_INET6}) {
    for (const int protocol : {IPPROTO_IP, IPPROTO_TCP, IPPROTO_UDP}) {
      filter.add(SCMP_ACT_ALLOW, "socket", {int_argument_is(0, family), int_argument_is(2, protocol)});
    }
  }
  return filter.compile();
}

Filter sandbox_denylist(SystemCalls calls) {
  Filter filter(SCMP_ACT_ALLOW);
  if (calls == SystemCalls::builder) {
    filter.add(SCMP_ACT_ERRNO(EPERM), "unshare", {{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER}});
  } else {
    filter.add(SCMP_ACT_ERRNO(EPERM), "unshare mount");
  }
  if (calls == SystemCalls::root) filter.add(SCMP_ACT_ERRNO(EPERM), "pivot_root umount2");
  if (calls >= SystemCalls::root) filter.add(SCMP_ACT_ERRNO(EPERM), "setns open_tree");
  // A filter cannot read clone3's flags, which are in memory. On ENOSYS, libc falls back to clone.
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  // Without capabilities, every other namespace needs a new user namespace first.
  filter.add(SCMP_ACT_ERRNO(EPERM), "clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER}});
  // Protects the limits of the supervisor, PID 1.
  filter.add(SCMP_ACT_ERRNO(EPERM), "prlimit64", {int_argument_is(0, 1)});
  return filter;
}

void pass_calls(Filter& filter, bool passes_cpu_counts) {
  filter.add(SCMP_ACT_NOTIFY, "inotify_init inotify_init1 sync");
  if (passes_cpu_counts) filter.add(SCMP_ACT_NOTIFY, "sched_getaffinity", {int_argument_is(0, 0)});
}

}  // namespace

const std::string& base_filter(SystemCalls calls, bool has_network) {
  static std::mutex mutex;
  static std::map<std::pair<SystemCalls, bool>, std::string> programs;
  const std::scoped_lock lock(mutex);
  std::string& program = programs[{calls, has_network}];
  if (program.empty()) program = compile_base_filter(calls, has_network);
  return program;
}

std::string pod_filter(bool has_loopback) {
  seccomp_api_set(6);  // The filter is for the pod's kernel, so libseccomp must not probe this one.
  Filter filter = allowlist(SystemCalls::run);
  filter.add(has_loopback ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EACCES), "socket", {int_argument_is(0, AF_INET)});
  filter.add(SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", {int_argument_is(0, AF_INET6)});
  return filter.compile();
}

const std::string& sandbox_filter() {
  static const std::string program = sandbox_denylist(SystemCalls::run).compile();
  return program;
}

std::string local_sandbox_filter(SystemCalls calls, bool has_listener, bool passes_cpu_counts) {
  Filter filter = sandbox_denylist(calls);
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "move_mount");
  // Coding agents confine their own commands with filters. A listener of their own could let passed calls through.
  const scmp_arg_cmp makes_listener{1, SCMP_CMP_MASKED_EQ, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                    SECCOMP_FILTER_FLAG_NEW_LISTENER};
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "seccomp",
             calls >= SystemCalls::workspace ? std::vector{makes_listener} : std::vector<scmp_arg_cmp>());
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "socket", netfilter_socket());
  if (has_listener) {
    pass_calls(filter, passes_cpu_counts);
  } else {
    filter.add(SCMP_ACT_ERRNO(ENOSYS), "sync");
  }
  return filter.compile();
}

std::string passed_calls_filter(bool passes_cpu_counts) {
  Filter filter(SCMP_ACT_ALLOW);
  pass_calls(filter, passes_cpu_counts);
  return filter.compile();
}

}  // namespace sandfleet
