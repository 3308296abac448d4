#include "cli/bench/schedule.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace sandfleet::bench {
namespace {

using namespace std::chrono_literals;

std::vector<Nanos> due_times(OpenLoop pacing, Extent extent) {
  std::vector<Nanos> times;
  Schedule schedule(pacing, extent);
  while (const auto due = schedule.next()) times.push_back(*due);
  return times;
}

TEST(Schedule, EndsAtTheFirstLimit) {
  const struct {
    const char* behaviour;
    Extent extent;
    std::vector<Nanos> expected;
  } cases[] = {
      {"a count", {.runs = 3}, {0ms, 50ms, 100ms}},
      {"a duration excludes its end", {.duration = 100ms}, {0ms, 50ms}},
      {"the count comes first", {.runs = 1, .duration = 1s}, {0ms}},
      {"the duration comes first", {.runs = 9, .duration = 51ms}, {0ms, 50ms}},
  };
  for (const auto& [behaviour, extent, expected] : cases) {
    EXPECT_EQ(due_times({.per_second = 20}, extent), expected) << behaviour;
  }
}

TEST(Schedule, EvenPacingDoesNotDrift) { EXPECT_EQ(due_times({.per_second = 3}, {.runs = 300'001}).back(), 100'000s); }

TEST(Schedule, PoissonGapsAreExponentialAtTheRate) {
  constexpr int kGaps = 100'000;
  const auto times = due_times({.per_second = 100, .poisson = true}, {.runs = kGaps + 1});
  ASSERT_TRUE(std::ranges::is_sorted(times));
  EXPECT_NEAR(std::chrono::duration<double>(times.back()).count(), kGaps / 100.0, 15);

  for (const int means : {1, 3}) {
    double longer = 0;
    for (std::size_t i = 1; i < times.size(); ++i) longer += times[i] - times[i - 1] > means * 10ms ? 1 : 0;
    EXPECT_NEAR(longer / kGaps, std::exp(-means), 0.01);
  }
}

TEST(Schedule, TheSeedDecidesPoissonArrivals) {
  const auto with_seed = [](std::uint64_t seed) { return due_times({.poisson = true, .seed = seed}, {.runs = 10}); };
  EXPECT_EQ(with_seed(7), with_seed(7));
  EXPECT_NE(with_seed(7), with_seed(8));
}

}  // namespace
}  // namespace sandfleet::bench
