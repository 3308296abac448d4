#include "worker/bases/enclosure.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "guest/layout.hpp"
#include "guest/switch_root.hpp"
#include "worker/bases/host_ids.hpp"
#include "worker/bases/own_files.hpp"

namespace sandfleet {

int Enclosure::enter_root() const {
  constexpr std::string_view kHostName = "sandbox";
  std::array<CarriedMount, kSandboxDevices.size()> devices;
  std::ranges::transform(kSandboxDevices, devices.begin(), [](const char* path) { return CarriedMount{path}; });
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) < 0 || switch_root(root.get(), devices) < 0 ||
      ::mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, nullptr) < 0)
    return -1;
  for (const auto& [detached, target] : mounts) {
    if (attach_mount(detached.get(), target.c_str()) < 0) return -1;
  }
  if (::sethostname(kHostName.data(), kHostName.size()) < 0 || ::chdir(folder.c_str()) < 0) return -1;
  // This comes last, as the paths above could otherwise lead through /proc/self/fd to the worker's open folders.
  return ::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
}

// The namespace gives every capability until the exec, and so a filter can be loaded without no_new_privs.
int Enclosure::confine() const {
  const sock_fprog program{static_cast<unsigned short>(filter.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
  if (::setns(user_namespace.get(), CLONE_NEWUSER) < 0 || become_user({layout::kUserId, layout::kUserId}) < 0 ||
      ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
    return -1;
  return static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
}

}  // namespace sandfleet
