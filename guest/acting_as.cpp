#include "guest/acting_as.hpp"

#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "guest/layout.hpp"
#include "guest/supervisor_badge.hpp"
#include "os/error.hpp"

namespace sandfleet {
namespace {

// The file is missing where a supervisor is root for another reason, as in some clouds.
const std::string& usual_user() {
  static const std::string user = ::getuid() == 0 ? read_account_file(layout::kUsualUser) : "";
  return user;
}

// The saved ids stay root's, which lets the supervisor return, and which an exec replaces. A change of ids may make a
// process dumpable.
void take_ids(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
  if (::setresuid(0, 0, 0) < 0 || ::setgroups(groups.size(), groups.data()) < 0 || ::setresgid(gid, gid, 0) < 0 ||
      ::setresuid(uid, uid, 0) < 0 || ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
    ::_exit(1);  // Work must not go on with the wrong rights.
}

}  // namespace

// A program may have taken the user out of /etc/passwd, after which a sandbox must still answer.
const std::optional<UserAccount>& usual_account() {
  static std::optional<UserAccount> account;
  if (usual_user().empty()) return account;
  if (auto found = look_up_account(usual_user())) account = std::move(found);
  if (!account) account = UserAccount{.uid = layout::kUserId, .gid = layout::kUserId};
  return account;
}

std::optional<UserAccount> read_account(PayloadReader& payload) {
  const std::string user = payload.is_done() ? "" : payload.text();
  if (user.empty() || user == usual_user()) return usual_account();
  std::optional<UserAccount> account = usual_user().empty() ? std::nullopt : look_up_account(user);
  if (!account) throw std::system_error(EUSERS, std::generic_category(), "user");
  return account;
}

FileAccount read_file_account(PayloadReader& payload) {
  return {.account = read_account(payload), .has_roots_access = !payload.is_done() && payload.number() != 0};
}

void add_account_variables(const std::optional<UserAccount>& account, std::vector<std::string>& variables) {
  if (!account || account->uid == usual_account().value_or(UserAccount()).uid) return;
  for (const std::string& entry : {"HOME=" + account->home, "USER=" + account->name, "LOGNAME=" + account->name}) {
    const std::string_view prefix = std::string_view(entry).substr(0, entry.find('=') + 1);
    if (std::ranges::none_of(variables, [prefix](const std::string& given) { return given.starts_with(prefix); }))
      variables.push_back(entry);
  }
}

ActingAs::ActingAs(const std::optional<UserAccount>& account) : has_changed_ids_(account.has_value()) {
  if (account) take_ids(account->uid, account->gid, account->groups);
}

ActingAs::ActingAs(const FileAccount& user) : ActingAs(user.account) {
  if (!user.account || !user.has_roots_access) return;
  OwnCapabilities own;
  own.sets[0].effective |= CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER);
  checked(own.apply() ? 0 : -1, "taking root's access");
}

ActingAs::~ActingAs() {
  if (has_changed_ids_) take_ids(0, 0, {});
}

}  // namespace sandfleet
