// Builds a local sandbox. `become_sandbox` lists the steps in order.
//
// The new PID 1 shares the spawner's memory until it execs, as after vfork. So nothing here may allocate or throw.
#include "guest/spawn_sandbox.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <span>
#include <string_view>

#include "guest/busybox_free.hpp"
#include "guest/layout.hpp"
#include "guest/spawn_network.hpp"
#include "guest/spawn_root_user.hpp"
#include "guest/spawn_step.hpp"
#include "guest/switch_root.hpp"

namespace sandfleet {
namespace {

struct Job {
  const SandboxRecipe& recipe;
  const SpawnRequest& request;
  int channel;
  std::span<const UniqueFd> cgroups;
};

void write_setting(const char* path, std::string_view value) {
  const UniqueFd file(must(::open(path, O_WRONLY | O_CLOEXEC), path));
  must(::write(file.get(), value.data(), value.size()), path);
}

void join_cgroups(const Job& job) {
  if (job.request.is_cgroup_v2 != 0) return;  // On v2, clone3 has created the process in its cgroup.
  for (const UniqueFd& tasks : job.cgroups) {
    // A thread that moves only itself avoids the kernel's global lock, which costs milliseconds.
    if (tasks) must(::write(tasks.get(), "0", 1), "joining a cgroup");
  }
}

void leave_base_behind() {
  must(::close_range(layout::kParentFd + 1, ~0U, 0), "closing the base's descriptors");
  const UniqueFd null(must(::open("/dev/null", O_RDWR), "opening /dev/null"));
  for (int fd = 0; fd < layout::kParentFd; ++fd) must(::dup2(null.get(), fd), "replacing standard streams");
  std::signal(SIGCHLD, SIG_DFL);
  must(::setsid(), "setsid");
}

// The spawner keeps its own score: the kernel does not copy the new one to a parent that waits in vfork.
void raise_oom_score(int score) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%d", score);
  write_setting("/proc/self/oom_score_adj", text.data());
}

// A user namespace belongs to the effective uid of its maker, and only that uid can be mapped from within. So the
// spawner takes the sandbox's uid for the clone. It keeps its own as the real and file system uids, which are what the
// kernel checks when a process joins a cgroup. The calls are raw, since libc's would signal a zygote's other threads.
bool borrow_uid(uid_t uid) {
  if (::syscall(SYS_setresuid, -1, uid, uid) < 0) return false;
  ::setfsuid(layout::kUserId);
  return true;
}

// Each change of uid clears the parent-death signal and makes the process undumpable.
void return_uid() {
  if (::syscall(SYS_setresuid, -1, layout::kUserId, layout::kUserId) < 0) ::_exit(1);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  ::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}

void map_user(uid_t own_uid) {
  static_assert(layout::kUserId == 1000);
  if (own_uid != 0) {
    // This sets the file system uid to the effective one, which cannot be named until it is mapped.
    must(::syscall(SYS_setreuid, -1, -1), "taking the sandbox's uid");
    must(::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0), "prctl");  // Otherwise the files in /proc/self are root's.
  }
  std::array<char, 32> uids{};
  std::snprintf(uids.data(), uids.size(), "1000 %u 1", own_uid != 0 ? own_uid : layout::kUserId);
  write_setting("/proc/self/setgroups", "deny");
  write_setting("/proc/self/uid_map", uids.data());
  write_setting("/proc/self/gid_map", "1000 1000 1");
  if (own_uid != 0) must(::syscall(SYS_setresuid, layout::kUserId, -1, -1), "giving up the base's uid");
}

void enter_namespaces() {
  // This must follow joining the cgroups, so that the sandbox is charged for the namespaces and sees its own cgroup as
  // the root.
  must(::unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP), "creating namespaces");
}

void mount_terminals(const SpawnRequest& request) {
  const char* tty_group = request.has_root != 0 ? ",gid=5" : "";
  std::array<char, 64> options{};
  std::snprintf(options.data(), options.size(), "newinstance,ptmxmode=0666,mode=0620,max=%d%s", request.terminals,
                tty_group);
  must(::mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, options.data()), "mounting /dev/pts");
}

void attach_next_mount() {
  Path target{};
  const UniqueFd mount = receive_mount(target);
  must(attach_mount(mount.get(), target.data()), target.data());
}

// One tmpfs, bound three times: creating and destroying a file system costs far more than a bind mount.
void mount_scratch_folders(const SpawnRequest& request, const char* work_folder, const char* options) {
  must(::mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, options), "mounting a tmpfs");
  const struct {
    const char* source;
    const char* target;
    mode_t mode;
  } folders[] = {{"/tmp/work", work_folder, 0755}, {"/tmp/shm", "/dev/shm", 01777}, {"/tmp/tmp", "/tmp", 01777}};
  ::umask(0);
  for (const auto& [source, target, mode] : std::span(folders).subspan(request.has_disk != 0 ? 1 : 0)) {
    must(::mkdir(source, mode), source);
    must(::mount(source, target, nullptr, MS_BIND, nullptr), target);
  }
  ::umask(022);
}

void mount_cgroups(const SpawnRequest& request) {
  for (const CgroupMount& mount : request.cgroup_mounts) {
    if (mount.is_used()) must(mount.mount_on(mount.folder.data()), "mounting a cgroup");
  }
}

void mount_proc(const SpawnRequest& request) {
  // Where there are several users, each sees the others' processes, as on any machine.
  must(::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, request.has_root != 0 ? "" : "hidepid=2"),
       "mounting /proc");
  for (const auto& [source, target] : {kMeminfo, kCpuinfo, kCpuStatistics})
    must(::mount(source, target, nullptr, MS_BIND, nullptr), target);
}

// The mount goes through a descriptor, so that it covers the link and not BusyBox itself.
void cover_busybox_free() {
  for (const char* path : kPlacesOfFree) {
    if (!is_busybox(path)) continue;
    const UniqueFd link(must(::open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC), path));
    std::array<char, 32> target{};
    std::snprintf(target.data(), target.size(), "/proc/self/fd/%d", link.get());
    must(::mount(kOwnFree, target.data(), nullptr, MS_BIND, nullptr), path);
  }
}

void mount_file_systems(const SpawnRequest& request) {
  Path work_folder{};  // The base's current folder is the work folder.
  must(::getcwd(work_folder.data(), work_folder.size()) == nullptr ? -1 : 0, "getcwd");
  std::array<char, 96> options{};
  std::snprintf(options.data(), options.size(), "size=%lld,nr_inodes=%d", static_cast<long long>(request.disk_bytes),
                request.files);
  if (request.has_root != 0) mount_writable_dev();
  if (request.terminals > 0) mount_terminals(request);
  mount_proc(request);
  mount_cgroups(request);
  if (request.has_root != 0) {
    must(::mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, options.data()), "mounting a tmpfs");
    enter_writable_root();
  } else {
    mount_scratch_folders(request, work_folder.data(), options.data());
    if (request.has_own_system != 0) cover_busybox_free();
  }
  for (int count = 0; count < request.mounts; ++count) attach_next_mount();
  must(::chdir(work_folder.data()), "entering the working folder");
}

void limit_resources(const SpawnRequest& request) {
  rlimit inherited{};
  must(::getrlimit(RLIMIT_NOFILE, &inherited), "reading the limit on open files");
  const struct {
    decltype(RLIMIT_CORE) resource;
    rlim_t most;
  } limits[] = {
      {RLIMIT_NOFILE, std::min(inherited.rlim_max, static_cast<rlim_t>(request.open_files))},
      {RLIMIT_CORE, 0},
      {RLIMIT_SIGPENDING, 1024},  // Queued signals also count against the base's uid.
  };
  for (const auto& [resource, most] : limits) {
    const rlimit limit{most, most};
    must(::setrlimit(resource, &limit), "setting a resource limit");
  }
}

void drop_privileges() {
  int capability = 0;
  while (::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0) ++capability;
  must(errno == EINVAL && capability > CAP_SYS_ADMIN ? 0 : -1, "dropping the bounding set");
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  must(::syscall(SYS_capset, &header, none.data()), "dropping capabilities");
  must(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "setting no_new_privs");
}

// Returns the filter's listener, or -1 if the request asks for none.
int load_sandbox_filter(const Job& job) {
  const unsigned flags = job.request.has_listener != 0 ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
  const long result =
      must(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &job.recipe.filter), "loading the seccomp filter");
  if (flags == 0) return -1;
  const UniqueFd listener(static_cast<int>(result));
  constexpr int kAboveStandbys = layout::kAdoptedControlFd + 2;
  return must(::fcntl(listener.get(), F_DUPFD_CLOEXEC, kAboveStandbys), "moving the seccomp listener");
}

// Returns true in the forked copy. The descriptors from 4 are free, so the new ones get the numbers in layout.hpp.
bool fork_standby(const SpawnRequest& request) {
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  std::array<int, 2> error{};
  std::array<int, 2> control{};
  for (auto* ends : {&input, &output, &error}) must(::pipe(ends->data()), "creating a pipe");
  must(::socketpair(AF_UNIX, SOCK_STREAM, 0, control.data()), "creating a socket pair");

  if (must(::fork(), "forking the interpreter") != 0) {
    for (const int fd : {input[0], output[1], error[1], control[1]}) ::close(fd);
    return false;
  }
  const bool is_wired = ::dup2(input[0], STDIN_FILENO) >= 0 && ::dup2(output[1], STDOUT_FILENO) >= 0 &&
                        ::dup2(error[1], STDERR_FILENO) >= 0 && ::dup2(control[1], layout::kParentFd) >= 0 &&
                        ::close_range(layout::kParentFd + 1, ~0U, 0) >= 0 && ::setsid() >= 0;
  if (!is_wired || (request.has_root != 0 && !become_usual_user(request))) ::_exit(1);
  return true;
}

// Runs in the new PID 1, and ends by executing the supervisor. Returns only in the forked standby.
[[gnu::noinline]] void become_sandbox(const Job& job) {
  if (::dup2(job.channel, layout::kParentFd) < 0) ::_exit(1);
  join_cgroups(job);
  const bool has_root = job.request.has_root != 0;
  if (has_root) become_init_of_given_namespace();
  leave_base_behind();
  if (!has_root) map_user(job.request.own_uid);
  enter_namespaces();
  raise_oom_score(job.recipe.oom_score_adj);
  mount_file_systems(job.request);
  set_up_network(job.request);
  limit_resources(job.request);
  if (!has_root) drop_privileges();
  const int listener = load_sandbox_filter(job);
  if (has_root) limit_capabilities(job.request);  // Only now: without no_new_privs, a filter takes CAP_SYS_ADMIN.
  if (job.recipe.fork_caller && fork_standby(job.request)) return;

  const int self = static_cast<int>(must(::syscall(SYS_pidfd_open, ::getpid(), 0), "pidfd_open"));
  const std::array passed{self, listener};
  send_report(layout::kParentFd, 0, "", std::span(passed).first(listener < 0 ? 1 : 2));
  ::close(self);
  ::execv(layout::kGuest, job.recipe.supervisor_argv);
  ::_exit(1);
}

// Calls clone3, for which libc has no wrapper. libc's syscall() would not work: the child returns on the stack that the
// parent still needs, and its next call would overwrite the parent's return address. For the same reason this
// function's frame holds nothing else.
[[gnu::noinline]] long clone_sandbox(clone_args* args, const Job& job) {
#if defined(__x86_64__)
  long result = SYS_clone3;
  asm volatile("syscall" : "+a"(result) : "D"(args), "S"(sizeof *args) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
  register long x8 asm("x8") = SYS_clone3;
  register long x0 asm("x0") = reinterpret_cast<long>(args);
  register long x1 asm("x1") = sizeof *args;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1) : "memory");
  const long result = x0;
#else
#error "sandfleet supports x86-64 and arm64"
#endif
  if (result == 0) become_sandbox(job);
  return result;
}

}  // namespace

Side spawn_sandbox(const SandboxRecipe& recipe, const SpawnRequest& request, const PassedDescriptors& descriptors) {
  const Job job{recipe, request, descriptors[0].get(), std::span(descriptors).subspan(1)};
  clone_args args{.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD};
  if (request.has_root == 0) args.flags |= CLONE_NEWUSER | CLONE_NEWPID;
  if (request.is_cgroup_v2 != 0) {
    args.flags |= CLONE_INTO_CGROUP;
    args.cgroup = job.cgroups[0].get();
  }
  if (request.own_uid != 0 && !borrow_uid(request.own_uid)) {
    send_report(job.channel, errno, "changing to the sandbox's uid", {});
    return Side::base;
  }
  const long result = clone_sandbox(&args, job);
  if (result == 0) return Side::sandbox;
  if (request.own_uid != 0) return_uid();
  if (result < 0) send_report(job.channel, static_cast<int>(-result), "creating a user namespace", {});
  return Side::base;
}

}  // namespace sandfleet
