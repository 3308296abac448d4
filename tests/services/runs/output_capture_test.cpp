#include "services/runs/output_capture.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using Streams = std::array<std::string, 2>;

struct Captured {
  std::array<std::vector<std::string>, 2> pieces;
  Streams heads;
  std::array<OutputCapture::Ending, 2> endings;
};

// Feeds the two streams in any chunks and any interleaving.
Captured capture(const Streams& written, int allowance, bool is_text) {
  OutputCapture subject(allowance, is_text);
  Captured captured;
  std::array<std::string_view, 2> rest{written[0], written[1]};
  while (!rest[0].empty() || !rest[1].empty()) {
    int stream = draw(0, 1);
    if (rest[stream].empty()) stream = 1 - stream;
    captured.pieces[stream].push_back(subject.add(static_cast<OutputStream>(stream), draw_chunk(rest[stream], 20)));
    captured.heads[stream] += captured.pieces[stream].back();
  }
  captured.endings = subject.finish();
  return captured;
}

std::string draw_utf8() { return draw_text({"a", "é", "€", "😀"}, 30); }

bool is_boundary(const std::string& text, std::size_t at) { return at == text.size() || (text[at] & 0xc0) != 0x80; }

RC_GTEST_PROP(OutputCapture, AccountsForEveryByteWithinTheAllowance, ()) {
  const Streams written{draw_bytes(), draw_bytes()};
  const int allowance = draw(16, 150);
  const Captured captured = capture(written, allowance, draw(0, 1) == 1);

  std::int64_t kept = 0;
  for (const int stream : {0, 1}) {
    const auto& [offset, dropped, tail] = captured.endings[stream];
    RC_ASSERT(offset == std::ssize(captured.heads[stream]));
    RC_ASSERT(dropped >= 0);
    RC_ASSERT(written[stream].substr(0, offset) == captured.heads[stream]);
    RC_ASSERT(written[stream].substr(offset + dropped) == tail);
    kept += offset + std::ssize(tail);
  }
  RC_ASSERT(kept <= allowance);
}

RC_GTEST_PROP(OutputCapture, DropsNothingThatFits, ()) {
  const Streams written{draw_bytes(), draw_utf8()};
  const int allowance = static_cast<int>(written[0].size() + written[1].size()) + draw(0, 3);
  const Captured captured = capture(written, allowance, draw(0, 1) == 1);
  for (const int stream : {0, 1}) RC_ASSERT(captured.heads[stream] + captured.endings[stream].tail == written[stream]);
}

RC_GTEST_PROP(OutputCapture, NeverDividesACharacter, ()) {
  const Streams written{draw_utf8(), draw_utf8()};
  const Captured captured = capture(written, draw(16, 100), /*is_text=*/true);
  for (const int stream : {0, 1}) {
    std::size_t at = 0;
    for (const std::string& piece : captured.pieces[stream]) {
      at += piece.size();
      RC_ASSERT(is_boundary(written[stream], at));
    }
    RC_ASSERT(is_boundary(written[stream], at + captured.endings[stream].dropped));
  }
}

TEST(OutputCapture, AFloodCannotPushOutATraceback) {
  OutputCapture subject(40, /*is_text=*/true);
  EXPECT_EQ(subject.add(OutputStream::out, std::string(1000, 'x')).size(), 20U);
  EXPECT_EQ(subject.add(OutputStream::err, "KeyError"), "");
  EXPECT_EQ(subject.add(OutputStream::out, std::string(1000, 'y')), "");
  const auto endings = subject.finish();
  EXPECT_EQ(endings[0].tail, std::string(12, 'y'));
  EXPECT_EQ(endings[1].tail, "KeyError");
}

}  // namespace
}  // namespace sandfleet::test
