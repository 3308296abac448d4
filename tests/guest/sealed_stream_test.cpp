#include "guest/sealed_stream.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

SealedStream stream_to_guest(std::string_view key_share = "share") {
  return {channel_key("secret", key_share), MessageLabel::Direction::to_guest};
}

RC_GTEST_PROP(SealedStream, GivesItsTextBackHoweverTheNetworkDividesIt, ()) {
  SealedStream sender = stream_to_guest();
  std::string text;
  std::string records;
  for (int left = draw(0, 5); left > 0; --left) {
    const std::string piece = draw_bytes();
    text += piece;
    records += sender.seal(piece);
  }
  SealedStream receiver = stream_to_guest();
  std::string received;
  for (std::string_view rest = records; !rest.empty();) received += receiver.unseal(draw_chunk(rest, 40));
  RC_ASSERT(received == text);
}

TEST(SealedStream, RefusesARecordThatIsChangedRepeatedReflectedOrAnothers) {
  const std::string record = stream_to_guest().seal("a tool's secret");
  EXPECT_EQ(record.find("secret"), std::string::npos);

  std::string changed = record;
  changed.back() ^= 1;
  EXPECT_THROW(std::ignore = stream_to_guest().unseal(changed), std::runtime_error);
  EXPECT_THROW(std::ignore = stream_to_guest().unseal(record + record), std::runtime_error);
  EXPECT_THROW(std::ignore = stream_to_guest("other").unseal(record), std::runtime_error);
  EXPECT_THROW(std::ignore = stream_to_guest().unseal("\xff\xff\xff\xff"), std::runtime_error);
  SealedStream from_guest(channel_key("secret", "share"), MessageLabel::Direction::from_guest);
  EXPECT_THROW(std::ignore = from_guest.unseal(record), std::runtime_error);
}

}  // namespace
}  // namespace sandfleet::test
