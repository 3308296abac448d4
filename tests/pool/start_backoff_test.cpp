#include "pool/start_backoff.hpp"

#include <gtest/gtest.h>

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

constexpr Instant kNow{100s};

TEST(StartBackoff, DoublesUpToALimit) {
  StartBackoff backoff;
  Duration expected = 50ms;
  for (int failures = 1; failures <= 100; ++failures) {
    backoff.failed(backoff.streak(), kNow);
    ASSERT_EQ(backoff.retry_at(), kNow + expected) << failures;
    ASSERT_EQ(backoff.is_persistent(), failures >= 3);
    expected = std::min<Duration>(2 * expected, 10s);
  }
}

TEST(StartBackoff, CountsABatchThatFailsTogetherOnce) {
  StartBackoff backoff;
  for (int i = 0; i < 10; ++i) backoff.failed(/*streak_at_start=*/0, kNow + (i * 1ms));
  EXPECT_EQ(backoff.streak(), 1);
  EXPECT_EQ(backoff.retry_at(), kNow + 50ms);
}

TEST(StartBackoff, AllowsOneProbeAtATimeUntilOneSucceeds) {
  StartBackoff backoff;
  backoff.failed(0, kNow);
  EXPECT_EQ(backoff.allowance(/*starting=*/0, backoff.retry_at() - 1us), 0);
  EXPECT_EQ(backoff.allowance(/*starting=*/0, backoff.retry_at()), 1);
  EXPECT_EQ(backoff.allowance(/*starting=*/1, backoff.retry_at()), 0);
  backoff.succeeded();
  EXPECT_GT(backoff.allowance(/*starting=*/1, kNow), 1000);
}

}  // namespace
}  // namespace sandfleet
