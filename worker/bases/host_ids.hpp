#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

namespace sandfleet {

// A uid and a gid in the worker's own user namespace.
struct HostUser {
  uid_t uid = 0;
  gid_t gid = 0;
};

// The ids of a daemon that has fewer rights than its worker.
struct DaemonIds {
  HostUser user;
  std::vector<gid_t> groups;
};

// Runs `work` while this thread has only the rights to files that `daemon` has. With no daemon, nothing changes.
void use_files_as_daemon(const std::optional<DaemonIds>& daemon, const std::function<void()>& work);

// Runs `work` while this thread, which must be root's, has `uid` as its effective uid but still owns root's files. A
// file that it opens meanwhile lends no more than that uid's rights to whoever is given the descriptor.
void open_files_for(uid_t uid, const std::function<void()>& work);

// Gives the calling thread `user` for good, and no other groups. It is safe after a fork. Returns -1 on failure.
[[nodiscard]] long become_user(HostUser user);

}  // namespace sandfleet
