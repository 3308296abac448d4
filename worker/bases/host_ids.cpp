// The system calls here are raw, since libc's would change the ids of every thread.
#include "worker/bases/host_ids.hpp"

#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/at_exit.hpp"
#include "os/error.hpp"

namespace sandfleet {

void use_files_as_daemon(const std::optional<DaemonIds>& daemon, const std::function<void()>& work) {
  if (!daemon) return work();
  std::vector<gid_t> own_groups(checked(::getgroups(0, nullptr), "getgroups"));
  checked(::getgroups(static_cast<int>(own_groups.size()), own_groups.data()), "getgroups");
  checked(::syscall(SYS_setgroups, daemon->groups.size(), daemon->groups.data()), "taking the daemon's groups");
  const AtExit restore([&] {
    ::setfsuid(::geteuid());
    ::setfsgid(::getegid());
    ::syscall(SYS_setgroups, own_groups.size(), own_groups.data());
  });
  ::setfsgid(daemon->user.gid);
  ::setfsuid(daemon->user.uid);
  // The call reports no failure, but returns the uid that was in force.
  if (static_cast<uid_t>(::setfsuid(daemon->user.uid)) != daemon->user.uid)
    throw std::system_error(EPERM, std::generic_category(), "taking the daemon's uid");
  work();
}

void open_files_for(uid_t uid, const std::function<void()>& work) {
  checked(::syscall(SYS_setresuid, -1, uid, -1), "taking the sandboxes' uid");
  const AtExit restore([] { ::syscall(SYS_setresuid, -1, 0, -1); });
  ::setfsuid(0);
  work();
}

long become_user(HostUser user) {
  if (::syscall(SYS_setgroups, 0, nullptr) < 0 || ::syscall(SYS_setresgid, user.gid, user.gid, user.gid) < 0) return -1;
  return ::syscall(SYS_setresuid, user.uid, user.uid, user.uid);
}

}  // namespace sandfleet
