#include "cost_model/queueing.hpp"

#include <cmath>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

TEST(Queueing, GivesTheTabulatedErlangValues) {
  EXPECT_NEAR(share_overflowing(2, 1), 0.2, 1e-12);
  EXPECT_NEAR(share_overflowing(10, 10), 0.214582, 1e-6);
  EXPECT_NEAR(share_overflowing(18, 10), 0.007142, 1e-6);
  EXPECT_NEAR(share_waiting(2, 1), 1.0 / 3, 1e-12);
  EXPECT_EQ(share_waiting(2, 2), 1);
}

RC_GTEST_PROP(Queueing, OverflowFollowsErlangsRecurrence, ()) {
  const double load = draw(1, 300'000) / 100.0;
  const int slots = draw(0, 4000);
  double expected = 1;
  for (int slot = 1; slot <= slots; ++slot) expected = load * expected / (slot + (load * expected));
  RC_ASSERT(std::abs(share_overflowing(slots, load) - expected) < 1e-12);
}

RC_GTEST_PROP(Queueing, ARareCountIsTheLeastWhoseTailIsSmallEnough, ()) {
  const double mean = std::pow(10, draw(-40, 25) / 10.0);
  const double chance = 1.0 / draw(2, 5000);
  int count = 0;
  double mass = std::exp(-mean);
  double tail = 1 - mass;
  while (tail > chance) {
    mass *= mean / ++count;
    tail -= mass;
  }
  RC_ASSERT(count_rarely_exceeded(mean, chance) == count);
}

}  // namespace
}  // namespace sandfleet::test
