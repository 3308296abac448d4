#include "net/stream_mask.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sandfleet::test {
namespace {

TEST(StreamMask, HoldsBackAsMuchAfterAGoodGuessAsAfterABadOne) {
  StreamMask mask({"secret"});
  EXPECT_EQ(mask.take("data: a secret\n\n", /*is_last=*/false), "data: a ******\n\n");
  for (const std::string guess : {"sec", "xyz"}) {
    EXPECT_EQ(mask.take("is it " + guess, /*is_last=*/false), "is i");
    EXPECT_EQ(mask.take("", /*is_last=*/true), "t " + guess);
  }
}

// With two letters, secrets overlap themselves and each other often.
TEST(StreamMask, LeavesNoSecretAndChangesNothingElseHoweverTheTextIsSplit) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  const auto text_of = [&random](std::size_t size) {
    std::string text(size, 'a');
    for (char& letter : text) letter = random() % 2 == 0 ? 'a' : 'b';
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> secrets{text_of(3 + (random() % 3)), text_of(4 + (random() % 5))};
    const std::string text = text_of(random() % 60);
    StreamMask mask(secrets);
    std::string passed;
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 7;
      passed += mask.take(text.substr(at, size), /*is_last=*/false);
    }
    passed += mask.take("", /*is_last=*/true);

    std::string all_masked = text;
    for (const std::string& secret : secrets) {
      ASSERT_EQ(passed.find(secret), std::string::npos) << text;
      for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1))
        all_masked.replace(at, secret.size(), secret.size(), '*');
    }
    ASSERT_EQ(passed.size(), text.size());
    for (std::size_t at = 0; at < text.size(); ++at)
      ASSERT_TRUE(passed[at] == text[at] || passed[at] == all_masked[at]) << text;
  }
}

}  // namespace
}  // namespace sandfleet::test
