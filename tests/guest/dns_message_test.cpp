#include "guest/dns_message.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::string_literals;

std::string query_for(const std::string& labels, char type = 1) {
  return "id\1\0\0\1\0\0\0\0\0\0"s + labels + "\0\0"s + type + "\0\1"s;
}

RC_GTEST_PROP(DnsQueries, GiveTheirNameAndAreRefusedIfCutShort, ()) {
  std::string labels;
  std::string name;
  for (int left = draw(1, 6); left > 0; --left) {
    const std::string label = "x" + draw_text({"a", "Z", "-", "\xff", std::string_view("\0", 1)}, 40);
    labels += static_cast<char>(label.size()) + label;
    name += (name.empty() ? "" : ".") + label;
  }
  const int type = draw(1, 3);
  const std::string message = query_for(labels, static_cast<char>(type));
  const std::optional<DnsQuery> query = parse_dns_query(message + draw_bytes());
  RC_ASSERT(query.has_value());
  RC_ASSERT(query->name == name);
  RC_ASSERT(query->asks_for_ipv4 == (type == 1));
  RC_ASSERT(query->message == message);
  RC_ASSERT(!parse_dns_query(message.substr(0, draw(0, static_cast<int>(message.size()) - 1))));
}

RC_GTEST_PROP(DnsQueries, ThatAreDamagedGetNoReplyOrOneThatIsNoQuery, ()) {
  std::string message = query_for("\3www\4test") + draw_bytes();
  for (int left = draw(1, 4); left > 0; --left) {
    message[draw(0, static_cast<int>(message.size()) - 1)] = static_cast<char>(draw(0, 255));
  }
  const std::optional<DnsQuery> query = parse_dns_query(message);
  if (!query) return;
  RC_ASSERT(message.starts_with(query->message));
  const std::string reply = dns_reply(*query, DnsCode::no_error, 1);
  RC_ASSERT(reply.size() <= 512U);
  RC_ASSERT(!parse_dns_query(reply));
}

TEST(DnsQueries, AreRefused) {
  const std::string longest_label = '\x3f' + std::string(63, 'a');
  const struct {
    const char* behaviour;
    std::string labels;
  } cases[] = {
      {"with a pointer", "\xc0\x0c"},
      {"with a label that is too long", '\x40' + std::string(64, 'a')},
      {"with a dot in a label", "\3x.y"},
      {"with a name that is too long", longest_label + longest_label + longest_label + longest_label},
  };
  for (const auto& [behaviour, labels] : cases) EXPECT_FALSE(parse_dns_query(query_for(labels))) << behaviour;
}

TEST(DnsReplies, HaveTheStandardLayout) {
  const DnsQuery query = parse_dns_query(query_for("\1x")).value();
  EXPECT_EQ(dns_reply(query, DnsCode::no_such_name), "id\x81\x83\0\1\0\0\0\0\0\0\1x\0\0\1\0\1"s);
  EXPECT_EQ(dns_reply(query, DnsCode::no_error, 0x01020304),
            "id\x81\x80\0\1\0\1\0\0\0\0\1x\0\0\1\0\1\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\1\2\3\4"s);
}

}  // namespace
}  // namespace sandfleet::test
