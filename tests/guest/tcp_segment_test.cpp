#include "guest/tcp_segment.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::string_literals;

// From 1.2.3.4:258 to 5.6.7.8:80, with the last sequence number and one option.
std::string syn_packet() {
  return "\x45\0\0\x2c\0\0\0\0\x40\6\0\0\1\2\3\4\5\6\7\x08"
         "\1\2\0\x50\xff\xff\xff\xff\0\0\0\0\x60\2\xff\xff\0\0\0\0\2\4\5\xb4"s;
}

bool has_valid_checksum(const TcpSegment& segment) {
  const std::string bytes = segment.from.address + segment.to.address + segment.header;
  std::size_t sum = 6 + segment.header.size();
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    sum += std::size_t{static_cast<unsigned char>(bytes[at])} << (at % 2 == 0 ? 8 : 0);
  }
  return sum % 0xffff == 0;
}

TEST(TcpSegments, ResetAnswersItsSyn) {
  const TcpSegment syn = parse_ipv4_syn(syn_packet() + "data").value();
  EXPECT_EQ(syn.from, (Endpoint{"\1\2\3\4", 258}));
  EXPECT_EQ(syn.to, (Endpoint{"\5\6\7\x08", 80}));
  EXPECT_EQ(syn.header.size(), 24U);
  const TcpSegment reset = reset_for(syn);
  EXPECT_EQ(reset.to, syn.from);
  EXPECT_EQ(reset.header.substr(0, 14), "\0\x50\1\2\0\0\0\0\0\0\0\0\x50\x14"s);
}

RC_GTEST_PROP(TcpSegments, ThatAreCutShortAreRefused, ()) {
  const std::string packet = syn_packet();
  RC_ASSERT(!parse_ipv4_syn(packet.substr(0, draw(0, static_cast<int>(packet.size()) - 1))));
}

RC_GTEST_PROP(TcpSegments, ThatAreDamagedAreRefusedOrGetValidChecksums, ()) {
  std::string packet = syn_packet() + draw_bytes();
  for (int left = draw(0, 8); left > 0; --left) {
    packet[draw(0, static_cast<int>(packet.size()) - 1)] = static_cast<char>(draw(0, 255));
  }
  const std::optional<TcpSegment> syn = parse_ipv4_syn(packet);
  if (!syn) return;
  RC_ASSERT(has_valid_checksum(*syn));
  RC_ASSERT(has_valid_checksum(reset_for(*syn)));
  RC_ASSERT(is_same_syn(*syn, *syn));
}

}  // namespace
}  // namespace sandfleet::test
