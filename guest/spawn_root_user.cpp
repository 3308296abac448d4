// The changes of ids are raw system calls, since libc's would signal a zygote's other threads.
#include "guest/spawn_root_user.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "guest/dev_folder.hpp"
#include "guest/spawn_step.hpp"
#include "guest/supervisor_badge.hpp"
#include "guest/switch_root.hpp"

namespace sandfleet {
namespace {

// Docker's default capabilities, without AUDIT_WRITE, MKNOD and NET_RAW.
constexpr std::uint32_t kRootCapabilities =
    CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER) | CAP_TO_MASK(CAP_FSETID) |
    CAP_TO_MASK(CAP_KILL) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETPCAP) |
    CAP_TO_MASK(CAP_NET_BIND_SERVICE) | CAP_TO_MASK(CAP_SYS_CHROOT) | (1U << CAP_SETFCAP);

std::uint32_t root_capabilities(const SpawnRequest& request) {
  return kRootCapabilities | (request.is_builder != 0 ? CAP_TO_MASK(CAP_SYS_ADMIN) : 0);
}

// A change of ids makes a process undumpable, and the files in its /proc/self then belong to nobody that it knows.
bool take_ids(uid_t uid, gid_t gid, std::span<const std::uint32_t> groups) {
  return ::syscall(SYS_setgroups, groups.size(), groups.data()) == 0 && ::syscall(SYS_setresgid, gid, gid, gid) == 0 &&
         ::syscall(SYS_setresuid, uid, uid, uid) == 0 && ::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0;
}

// Drops every capability but `capabilities`. It also lets a program of any user inherit the right to listen on a port
// below 1024, which all users have in Docker.
bool keep_capabilities(std::uint32_t capabilities) {
  OwnCapabilities own;
  const std::uint32_t inheritable = CAP_TO_MASK(CAP_NET_BIND_SERVICE) | (capabilities & kSupervisorBadge);
  own.sets = {{{.effective = capabilities, .permitted = capabilities, .inheritable = inheritable}}};
  return own.apply() && ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_BIND_SERVICE, 0, 0) == 0;
}

}  // namespace

void become_init_of_given_namespace() {
  Path unused{};
  must(::setns(receive_mount(unused).get(), CLONE_NEWUSER), "entering the user namespace");
  must(::unshare(CLONE_NEWPID), "creating a PID namespace");
  if (must(::fork(), "forking the supervisor") != 0) ::_exit(0);
  must(take_ids(0, 0, {}) ? 0 : -1, "becoming the sandbox's root");
}

void mount_writable_dev() {
  std::array<UniqueFd, kSandboxDevices.size()> devices;
  std::ranges::transform(kSandboxDevices, devices.begin(), [](const char* path) {
    return UniqueFd(must(::open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), path));
  });
  must(::mount("tmpfs", "/dev", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m,nr_inodes=256"), "mounting /dev");
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const char* path = kSandboxDevices[index];
    must(::mknod(path, S_IFREG | 0444, 0), path);
    must(attach_mount(devices[index].get(), path), path);
  }
  for (const char* path : kDevFolders) must(::mkdir(path, 0755), path);
  for (const auto& [path, target] : kDevLinks) must(::symlink(target, path), path);
}

void enter_writable_root() {
  Path unused{};
  std::array<CarriedMount, kOwnMounts.size()> own;
  std::ranges::transform(kOwnMounts, own.begin(), [](const char* path) { return CarriedMount{path}; });
  must(switch_root(receive_mount(unused).get(), own), "entering the writable root");
}

void limit_capabilities(const SpawnRequest& request) {
  const std::uint32_t kept = root_capabilities(request);
  must(set_badge_inheritable(true) ? 0 : -1, "giving the supervisor its badge");
  for (int capability = 0; ::prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; ++capability) {
    if (((std::uint64_t{kept} >> capability) & 1) == 0)
      must(::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0), "limiting the bounding set");
  }
  must(keep_capabilities(kept | kSupervisorBadge) ? 0 : -1, "limiting capabilities");
}

bool become_usual_user(const SpawnRequest& request) {
  // Only a pipe's owner can open it anew, as /dev/stdout.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (::fchown(stream, request.uid, request.gid) < 0) return false;
  }
  const auto groups = std::span(request.groups).first(request.group_count);
  if (request.uid == 0)
    return take_ids(request.uid, request.gid, groups) && keep_capabilities(root_capabilities(request));
  return ::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && take_ids(request.uid, request.gid, groups) &&
         ::prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0) == 0 && keep_capabilities(CAP_TO_MASK(CAP_NET_BIND_SERVICE));
}

}  // namespace sandfleet
