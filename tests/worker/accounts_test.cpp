#include "guest/accounts.hpp"

#include <gmock/gmock.h>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

TEST(FindAccount, TakesWhatADockerfilesUserTakes) {
  constexpr std::string_view kPasswd = "broken\napp:x:1000:50::/srv/app:/bin/sh\nfar:x:70000:0::/:/bin/sh\n";
  constexpr std::string_view kGroup = "staff:x:50:app\naudio:x:29:other,app\nvideo:x:44:application";
  const struct {
    const char* user;
    uid_t uid;
    std::vector<gid_t> groups;  // The first is the main group. Empty if there is no such account.
    const char* home;
  } cases[] = {
      {"app", 1000, {50, 29}, "/srv/app"},
      {"1000", 1000, {50, 29}, "/srv/app"},
      {"app:video", 1000, {44}, "/srv/app"},
      {"7:8", 7, {8}, "/"},
      {"7", 7, {0}, "/"},
      {"root", 0, {0}, "/root"},
      {"far", 0, {}, ""},
      {"65536", 0, {}, ""},
      {"app:absent", 0, {}, ""},
      {"", 0, {}, ""},
  };
  for (const auto& [user, uid, groups, home] : cases) {
    const UserAccount found = find_account(user, kPasswd, kGroup).value_or(UserAccount{.home = ""});
    EXPECT_EQ(std::tie(found.uid, found.groups, found.home), std::tuple(uid, groups, std::string(home))) << user;
  }
}

RC_GTEST_PROP(FindAccount, GivesNoIdBeyondTheSandboxs, ()) {
  const auto draw_file = [] {
    return draw_text({"a:x:", "a", ":", "::", "\n", ",", "1", "65535", "-", "4294967296"}, 30);
  };
  const std::string user = draw_text({"a", "1", ":", "65535"}, 3);
  const std::string passwd = draw_file();
  const UserAccount found = find_account(user, passwd, draw_file()).value_or(UserAccount());
  RC_ASSERT(found.uid < kIdsInSandbox && found.gid < kIdsInSandbox);
  for (const gid_t group : found.groups) RC_ASSERT(group < kIdsInSandbox);
}

}  // namespace
}  // namespace sandfleet::test
