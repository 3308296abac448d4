#include "store/histogram.hpp"

#include <algorithm>
#include <cmath>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

RC_GTEST_PROP(Histogram, StoredPartsAddUpToPercentilesWithinTheStatedError, ()) {
  std::vector<Duration> values(draw(1, 200));
  std::array<Histogram, 2> parts;
  for (Duration& value : values) {
    value = Duration(std::int64_t{draw(0, 1000)} << draw(0, 30));
    parts.at(draw(0, 1)).add(value);
  }
  Histogram whole;
  for (const Histogram& part : parts) whole.add_encoded(part.encode());
  std::ranges::sort(values);
  const int percent = draw(1, 100);
  const double exact = to_seconds(values[(((values.size() * percent) + 99) / 100) - 1]);
  RC_ASSERT(std::abs(to_seconds(whole.percentile(percent).value_or(-1s)) - exact) <= exact * 0.016);
}

// In floating point, 0.28 times 25 is a little more than 7.
TEST(Histogram, TakesTheRankOfAPercentileExactly) {
  Histogram histogram;
  for (int count = 0; count < 25; ++count) histogram.add(count < 7 ? 1ms : 1s);
  EXPECT_LT(histogram.percentile(28), 2ms);
  EXPECT_GT(histogram.percentile(29), 900ms);
}

TEST(Histogram, HasNoPercentileOnceAllIsTakenOut) {
  Histogram histogram;
  histogram.add(5ms);
  const Histogram same = histogram;
  histogram.add(same, -1);
  EXPECT_EQ(histogram.percentile(50), std::nullopt);
}

TEST(Histogram, SaysWhatBillingByTheSecondAdds) {
  Histogram histogram;
  for (const Duration value : {1ms, 250ms, 1500ms}) histogram.add(value);
  EXPECT_NEAR(to_seconds(histogram.rounding_up(1s)), 0.999 + 0.75 + 0.5, 0.03);
}

}  // namespace
}  // namespace sandfleet::test
