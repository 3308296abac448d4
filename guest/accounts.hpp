// The users of a sandbox that has a root user, as its /etc/passwd and /etc/group list them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet {

// A sandbox with a root user has the uids and gids from 0 to one below this.
inline constexpr uid_t kIdsInSandbox = 65'536;

struct UserAccount {
  std::string name;  // Empty for a uid that /etc/passwd lacks.
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/";
};

// `user` is as in a Dockerfile's USER: a name or a uid, and then perhaps a colon and a group's name or gid. `passwd`
// and `group` are the two files' texts. Root and numbers need no entry. Returns nothing for an unknown name, and for
// an id that the sandbox does not have.
[[nodiscard]] std::optional<UserAccount> find_account(std::string_view user, std::string_view passwd,
                                                      std::string_view group);

// `find_account` with the two files in the calling thread's root.
[[nodiscard]] std::optional<UserAccount> look_up_account(std::string_view user);

// The text of /etc/passwd or /etc/group, up to 4 MiB. Empty if the path is not a regular file that can be read.
[[nodiscard]] std::string read_account_file(const char* path);

}  // namespace sandfleet
