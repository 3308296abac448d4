// In a sandbox with a root user, the supervisor holds one capability that no program there can get. Without
// CAP_SYS_PTRACE, a process may trace only those whose capabilities it has too. So this *badge* protects the supervisor
// even while it is dumpable, as CRIU needs a restored one to be. The capability does nothing in a user namespace.
#pragma once

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace sandfleet {

inline constexpr std::uint32_t kSupervisorBadge = CAP_TO_MASK(CAP_SYS_TTY_CONFIG);

// The calling thread's capabilities. These are raw system calls, which a zygote's fork may make.
struct OwnCapabilities {
  OwnCapabilities() { ::syscall(SYS_capget, &header, sets.data()); }
  [[nodiscard]] bool apply() { return ::syscall(SYS_capset, &header, sets.data()) == 0; }

  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
};

[[nodiscard]] inline bool has_supervisor_badge() {
  return (OwnCapabilities().sets[0].permitted & kSupervisorBadge) != 0;
}

// The badge is outside the bounding set, and passes an exec only while it is inheritable. Returns false on failure.
[[nodiscard]] inline bool set_badge_inheritable(bool is_inheritable) {
  OwnCapabilities own;
  const std::uint32_t before = own.sets[0].inheritable;
  own.sets[0].inheritable = is_inheritable ? before | kSupervisorBadge : before & ~kSupervisorBadge;
  return own.sets[0].inheritable == before || own.apply();
}

}  // namespace sandfleet
