#include "core/egress_rules.hpp"

#include <fmt/core.h>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

IpAddress address(const std::string& text) { return parse_address(text).value_or(IpAddress()); }

// Makes the proxy's two checks: of the host, and then of the address `found` by its lookup.
bool allows(const std::vector<std::string>& entries, const std::string& host, int port, const std::string& found = {}) {
  const EgressRules rules(entries);
  const std::optional<std::string> normal = normal_host(host);
  return normal && rules.allows_host(*normal, port) &&
         rules.allows_address(address(found.empty() ? *normal : found), port);
}

constexpr const char* kPublic = "93.184.216.34";

TEST(EgressRules, PublicLeavesOutEverySpecialAddress) {
  for (const char* special :
       {"0.0.0.0",       "10.0.0.1",        "100.100.100.200", "127.0.0.1",        "127.255.255.255",
        "168.63.129.16", "169.254.169.254", "172.16.0.0",      "172.31.255.255",   "192.0.0.192",
        "192.168.1.1",   "198.18.0.1",      "224.0.0.1",       "255.255.255.255",  "::",
        "::1",           "::127.0.0.1",     "::ffff:10.0.0.1", "::ffff:a9fe:a9fe", "64:ff9b::7f00:1",
        "64:ff9b:1::1",  "2002:7f00:1::",   "2001::1",         "fd00:ec2::254",    "fe80::1",
        "fec0::1",       "ff02::1"}) {
    ASSERT_TRUE(parse_address(special)) << special;
    EXPECT_FALSE(allows({"public"}, special, 80)) << special;
    EXPECT_FALSE(allows({"public", "0.0.0.0/0", "::/0", "example.com"}, "example.com", 80, special)) << special;
  }
  for (const char* open : {"1.1.1.1", "9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0", "100.128.0.0",
                           "223.255.255.255", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"}) {
    EXPECT_TRUE(allows({"public"}, open, 22)) << open;
  }
}

TEST(EgressRules, NamesMatchWholeAndOnTheirPorts) {
  const std::vector<std::string> entries{"PyPI.org", "*.github.com:22", "any.example:*"};
  EXPECT_TRUE(allows(entries, "pypi.ORG.", 443, kPublic));
  EXPECT_TRUE(allows(entries, "a.b.github.com", 22, kPublic));
  EXPECT_TRUE(allows(entries, "any.example", 1, kPublic));
  EXPECT_FALSE(allows(entries, "pypi.org", 8080, kPublic));
  for (const char* host :
       {"notpypi.org", "a.pypi.org", "pypi.org.example", "github.com", "evilgithub.com", ".github.com", kPublic}) {
    for (const int port : {22, 443}) EXPECT_FALSE(allows(entries, host, port, kPublic)) << host;
  }
  EXPECT_FALSE(allows({}, "pypi.org", 443, kPublic));
  EXPECT_FALSE(normal_host("pypi.org.."));
}

TEST(EgressRules, CoverOnlyEntriesThatAskForNoMore) {
  const EgressRules listed({"pypi.org", "*.github.com:22", "10.1.0.0/16:*", "0.0.0.0/0:53"});
  for (const char* entry :
       {"pypi.org", "pypi.org:443", "a.github.com", "*.b.github.com:22", "10.1.2.0/24", "8.8.8.8:53"})
    EXPECT_TRUE(listed.covers(entry)) << entry;
  for (const char* entry : {"pypi.org:22", "*.pypi.org", "github.com", "*.com", "10.0.0.0/8", "10.2.0.1:53", "public"})
    EXPECT_FALSE(listed.covers(entry)) << entry;
  const EgressRules open({"public"});
  for (const char* entry : {"a.test", "*.test:1", "0.0.0.0/0", "8.8.8.0/24", "public"})
    EXPECT_TRUE(open.covers(entry)) << entry;
  for (const char* entry : {"localhost", "127.0.0.1", "10.0.0.0/8"}) EXPECT_FALSE(open.covers(entry)) << entry;
}

TEST(EgressRules, PrivateAddressMustItselfBeNamed) {
  EXPECT_FALSE(allows({"git.internal"}, "git.internal", 443, "10.0.0.5"));
  EXPECT_TRUE(allows({"git.internal", "10.0.0.0/24"}, "git.internal", 443, "10.0.0.5"));
  EXPECT_FALSE(allows({"git.internal", "10.0.0.0/24"}, "other.internal", 443, "10.0.0.5"));
  EXPECT_FALSE(allows({"10.0.0.0/24:5432"}, "10.0.1.5", 5432));
  EXPECT_FALSE(allows({"10.0.0.0/24:5432"}, "10.0.0.5", 22));
  EXPECT_TRUE(allows({"[fd00::/8]:22"}, "[FD00::1]", 22));
  EXPECT_TRUE(allows({"localhost:8080"}, "localhost", 8080, "::1"));
}

TEST(EgressRules, LeaveASandboxTheLoopbackThatTheyDoNotName) {
  EXPECT_EQ(EgressRules({"public"}).own_loopback(), "localhost,127.0.0.1,::1");
  EXPECT_EQ(EgressRules({"127.0.0.1:80"}).own_loopback(), "localhost,::1");
  EXPECT_EQ(EgressRules({"localhost"}).own_loopback(), "");
}

TEST(EgressRules, HostsOwnPublicAddressMustBeNamed) {
  const IpAddress own = parse_address("8.8.8.8").value_or(IpAddress{});
  EXPECT_TRUE(EgressRules({"public"}).allows_address(own, 80));
  EXPECT_FALSE(EgressRules({"public"}).allows_address(own, 80, /*is_hosts_own=*/true));
  EXPECT_TRUE(EgressRules({"public", "8.8.8.8"}).allows_address(own, 80, /*is_hosts_own=*/true));
}

TEST(EgressRules, RefuseWhatIsNoEntry) {
  for (const char* entry : {"", "*", "none", "https://pypi.org", "pypi.org/simple", "pypi.org:0", "pypi.org:http",
                            "a b", "*.", "a.*.org", "10.0.0.0/33", "user@host"}) {
    EXPECT_THROW(EgressRules({entry}), std::invalid_argument) << entry;
  }
}

RC_GTEST_PROP(EgressRules, BlockHoldsExactlyTheAddressesWithItsPrefix, ()) {
  const int bits = draw(8, 32);
  const int first = draw(0, 0xff'ffff);
  const int other = first ^ (1 << draw(0, 23));
  const auto dotted = [](int low) { return fmt::format("10.{}.{}.{}", low >> 16, (low >> 8) & 255, low & 255); };
  RC_ASSERT(allows({fmt::format("{}/{}", dotted(first), bits)}, dotted(other), 80) ==
            ((first ^ other) >> (32 - bits) == 0));
}

}  // namespace
}  // namespace sandfleet::test
