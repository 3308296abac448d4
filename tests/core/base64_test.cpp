#include "core/base64.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

RC_GTEST_PROP(Base64, RoundTripsWithOrWithoutPaddingAndLineBreaks, ()) {
  const std::string bytes = draw_bytes();
  std::string text = to_base64(bytes);
  RC_ASSERT(from_base64(text).value() == bytes);
  std::erase(text, '=');
  text.insert(draw(0, static_cast<int>(text.size())), "\r\n");
  RC_ASSERT(from_base64(text).value() == bytes);
}

TEST(Base64, UsesTheStandardAlphabet) {
  EXPECT_EQ(to_base64("foob"), "Zm9vYg==");
  EXPECT_EQ(to_base64("\xfb\xff"), "+/8=");
}

TEST(Base64, RefusesWhatIsNotBase64) {
  for (const char* text :
       {"Z", "Zm9vY", "Zg==Zg==", "Zm!v", "Zm v", "    Zm9v", "Zm9v    ", "-_8=", "Zm9v----", "Zmé"}) {
    EXPECT_FALSE(from_base64(text)) << text;
  }
}

}  // namespace
}  // namespace sandfleet::test
