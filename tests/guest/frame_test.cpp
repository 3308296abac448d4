#include "guest/frame.hpp"

#include <tuple>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::string_view_literals;

RC_GTEST_PROP(Frames, SurviveAnyChunking, ()) {
  std::vector<std::tuple<int, std::uint32_t, std::string>> sent(draw(0, 8));
  std::string wire;
  for (auto& [type, stream, payload] : sent) {
    type = draw(static_cast<int>(FrameType::data), static_cast<int>(FrameType::failed));
    stream = *rc::gen::arbitrary<std::uint32_t>();
    payload = draw_bytes();
    append_frame(wire, {static_cast<FrameType>(type), stream, payload});
  }

  decltype(sent) received;
  FrameDecoder decoder;
  const int longest_chunk = draw(1, 200);
  for (std::string_view rest = wire; !rest.empty();) {
    decoder.feed(draw_chunk(rest, longest_chunk));
    while (const auto frame = decoder.next()) {
      received.emplace_back(static_cast<int>(frame->type), frame->stream, frame->payload);
    }
  }
  RC_ASSERT(received == sent);
}

TEST(Frames, HaveTheDocumentedLayout) {
  std::string wire;
  append_frame(wire, {FrameType::data, 0x04030281, "hi"});
  EXPECT_EQ(wire, "\1\1\x81\2\3\4\2\0\0\0hi"sv);
}

TEST(Frames, AreRefusedByTheirHeaderAlone) {
  const struct {
    const char* behaviour;
    std::string_view header;
  } cases[] = {
      {"another version", "\2\1\0\0\0\0\1\0\0\0"sv},
      {"type zero", "\1\0\0\0\0\0\1\0\0\0"sv},
      {"an unknown type", "\1\xff\0\0\0\0\1\0\0\0"sv},
      {"a byte too large", "\1\1\0\0\0\0\1\0\x08\0"sv},
      {"a size that is negative as an int", "\1\1\0\0\0\0\xff\xff\xff\xff"sv},
  };
  for (const auto& [behaviour, header] : cases) {
    FrameDecoder decoder;
    decoder.feed(header);
    EXPECT_THROW(std::ignore = decoder.next(), ProtocolError) << behaviour;
  }
}

TEST(Frames, MayHaveTheLargestPayload) {
  std::string wire;
  append_frame(wire, {FrameType::start, 1, std::string(kMaxPayloadBytes, 'x')});
  FrameDecoder decoder;
  decoder.feed(wire);
  EXPECT_EQ(decoder.next().value().payload.size(), kMaxPayloadBytes);
}

RC_GTEST_PROP(Payloads, AreReadBackWholeOrNotAtAll, (std::uint32_t number)) {
  const std::string text = draw_bytes();
  std::vector<std::string> list(draw(0, 3));
  for (std::string& item : list) item = draw_bytes();
  const std::string payload = PayloadWriter().number(number).text(text).list(list).bytes();

  const auto reads_back = [&](std::string_view bytes) {
    PayloadReader reader(bytes);
    return reader.number() == number && reader.text() == text && reader.list() == list;
  };
  RC_ASSERT(reads_back(payload));
  const std::string cut = payload.substr(0, draw(0, static_cast<int>(payload.size()) - 1));
  RC_ASSERT_THROWS_AS(reads_back(cut), ProtocolError);
}

RC_GTEST_PROP(ReceiveWindow, AdmitsExactlyTheCreditGivenAndNeverStallsASender, ()) {
  ReceiveWindow window;
  int credit = kWindowBytes;
  int unread = 0;
  for (int steps = draw(0, 40); steps > 0; --steps) {
    const int sent = draw(0, credit);
    window.receive(sent);
    const int read = draw(0, unread + sent);
    unread += sent - read;
    credit += static_cast<int>(window.consume(read)) - sent;
    RC_ASSERT(std::cmp_less_equal(credit + unread, kWindowBytes));
  }
  // A sender waits until it has credit for a whole chunk.
  credit += static_cast<int>(window.consume(unread));
  RC_ASSERT(std::cmp_greater_equal(credit, kDataChunkBytes));
  window.receive(credit);
  RC_ASSERT_THROWS_AS(window.receive(1), ProtocolError);
}

}  // namespace
}  // namespace sandfleet::test
