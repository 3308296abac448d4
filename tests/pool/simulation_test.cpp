#include "pool/simulation.hpp"

#include "tests/pool/traces.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

constexpr SizingGoal kUnbounded{.warm_max = kMostWarm};

TEST(FixedPool, FollowsTheRulesAtOneInstant) {
  // The start ordered at 1 s is ready for the first run at 3 s, and the second run at 3 s misses. The pool is idle from
  // 0 to 1 s and from 5 to 9 s.
  const Simulated result = simulate_fixed(trace_at({1, 2, 3, 3, 9}), {}, 1);
  EXPECT_EQ(result.arrivals, 5);
  EXPECT_EQ(result.hits, 3);
  EXPECT_DOUBLE_EQ(result.idle_s, 5);
  EXPECT_DOUBLE_EQ(result.waste_s, 5);
}

TEST(FixedPool, MissesErlangBOfPoissonArrivals) {
  EXPECT_NEAR(1 - simulate_fixed(steady_trace(200'000, 0.5), {}, 2).hit_rate(), 0.2, 0.004);
  const Trace trace = steady_trace(40'000, 5);
  EXPECT_NEAR(1 - simulate_fixed(trace, {}, 10).hit_rate(), 0.214582, 0.004);
  EXPECT_NEAR(1 - simulate_fixed(trace, {}, 18).hit_rate(), 0.007142, 0.001);
}

TEST(FixedPool, RefillsNoFasterThanTheCreationRate) {
  const Trace trace = trace_at({0, 0, 0, 3, 3, 3});
  EXPECT_EQ(simulate_fixed(trace, {}, 3).hits, 6);
  EXPECT_EQ(simulate_fixed(trace, {.per_second = 1}, 3).hits, 5);
}

Trace draw_trace() {
  std::vector<double> times(draw(1, 60));
  const int scale = draw(1, 3) * draw(1, 100);
  for (double& at : times) at = draw(0, 100) * scale / 100.0;
  return trace_at(times);
}

RC_GTEST_PROP(FixedPool, TheSmallestIsTheFirstToMeetTheTarget, ()) {
  const Trace trace = draw_trace();
  const double target = draw(50, 99) / 100.0;
  int first = 1;
  while (!simulate_fixed(trace, {}, first).meets(target)) ++first;
  RC_ASSERT(smallest_fixed_size(trace, {}, target, 1000) == first);
  RC_ASSERT(first == 1 || !smallest_fixed_size(trace, {}, target, first - 1));
}

RC_GTEST_PROP(AdaptivePool, StaysInItsRangeAndKnowsOnlyThePast, ()) {
  Trace trace = draw_trace();
  const StartRules rules{.time = draw(1, 5000) * 1ms};
  const SizingGoal goal{.warm_min = draw(0, 3), .warm_max = draw(3, 20)};
  const auto sizes_in = [&](const Trace& part) {
    std::vector<int> sizes;
    const Simulated result =
        simulate_adaptive(part, rules, goal, [&](Duration /*at*/, int size) { sizes.push_back(size); });
    RC_ASSERT(result.largest_size <= goal.warm_max);
    RC_ASSERT(result.waste_s >= result.idle_s);
    RC_ASSERT(result.waste_s <= result.idle_s + (to_seconds(rules.time) * double(result.discarded)) + 1e-6);
    return sizes;
  };
  const std::vector<int> all = sizes_in(trace);
  RC_ASSERT(std::ranges::all_of(all, [&](int size) { return size >= goal.warm_min; }));
  trace.arrivals.resize(draw(1, static_cast<int>(trace.arrivals.size())));
  const std::vector<int> early = sizes_in(trace);
  RC_ASSERT(std::equal(early.begin(), early.end(), all.begin()));
}

void expect_waste_at_most(double ratio, const Trace& trace, double hit_target = kDefaultHitTarget) {
  const Simulated adaptive = simulate_adaptive(trace, {}, {.warm_max = kMostWarm, .hit_target = hit_target});
  const Simulated fixed = simulate_fixed(trace, {}, smallest_fixed_size(trace, {}, hit_target, 1000).value_or(0));
  EXPECT_GE(adaptive.hit_rate(), hit_target);
  EXPECT_LE(adaptive.waste_s / fixed.waste_s, ratio);
}

TEST(AdaptivePool, MatchesTheBestFixedPoolOnSteadyTraffic) { expect_waste_at_most(1.05, steady_trace(3600, 5)); }

TEST(AdaptivePool, MeetsALowerTargetToo) { expect_waste_at_most(1.15, steady_trace(3600, 5), 0.9); }

TEST(AdaptivePool, FollowsBursts) {
  expect_waste_at_most(0.7, random_trace(3600, [](int second) { return second / 600 % 2 == 1 ? 10 : 0.5; }));
}

TEST(AdaptivePool, AnticipatesATimer) {
  expect_waste_at_most(0.6, random_trace(14'400, [](int second) { return second % 60 < 2 ? 12 : 0.2; }));
}

TEST(AdaptivePool, IsEmptyBetweenTheBatchesOfAnHourlyJob) {
  expect_waste_at_most(0.3, random_trace(12 * 86'400, [](int second) { return second % 3600 == 0 ? 50 : 0; }));
}

TEST(AdaptivePool, DoesNotChaseTheQueueThatItMakesUnderACreationRate) {
  const Trace trace = random_trace(3600, [](int second) { return second % 300 < 30 ? 20 : 0.2; });
  EXPECT_LT(simulate_adaptive(trace, {.per_second = 5}, kUnbounded).largest_size, 5000);
}

TEST(AdaptivePool, DoesNotChurnOnSteadyTraffic) {
  const Simulated result = simulate_adaptive(steady_trace(3600, 2), {}, kUnbounded);
  EXPECT_LT(result.discarded, result.arrivals / 200);
}

void expect_warm_before_the_third_morning(double night, int most_at_night) {
  constexpr int kDay = 86'400;
  constexpr int kMorning = 3600;
  const auto rate_at = [night](int second) {
    return second % kDay >= kMorning && second % kDay < kMorning + 3000 ? 4 : night;
  };
  std::vector<int> sizes;
  (void)simulate_adaptive(random_trace((2 * kDay) + kMorning + 10, rate_at), {}, kUnbounded,
                          [&](Duration /*at*/, int size) { sizes.push_back(size); });
  EXPECT_LE(sizes[kDay], most_at_night);
  EXPECT_LE(sizes[(2 * kDay) + kMorning - 600], most_at_night);
  EXPECT_GE(sizes[(2 * kDay) + kMorning - 2], 12);
}

TEST(AdaptivePool, IsEmptyAtNightAndWarmBeforeTheMorning) { expect_warm_before_the_third_morning(0, 0); }

TEST(AdaptivePool, ForeseesADailySurgeAboveATrickle) { expect_warm_before_the_third_morning(0.05, 4); }

}  // namespace
}  // namespace sandfleet::test
