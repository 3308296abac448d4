#include "cli/bench/summary.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "cli/bench/render.hpp"

namespace sandfleet::bench {
namespace {

using namespace std::chrono_literals;
using Kind = Outcome::Kind;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

RC_GTEST_PROP(Distribution, APercentileIsTheLeastTimeThatCoversItsShare, (std::vector<std::uint16_t> values)) {
  RC_PRE(!values.empty());
  const std::vector<Nanos> times(values.begin(), values.end());
  const Distribution found = distribution_of(times);
  for (const auto& [percent, time] : {std::pair{50, found.p50}, {90, found.p90}, {99, found.p99}, {100, found.max}}) {
    const auto within = std::ranges::count_if(times, [limit = time](Nanos each) { return each <= limit; });
    const auto below = within - std::ranges::count(times, time);
    RC_ASSERT(within * 100 >= percent * std::ssize(times));
    RC_ASSERT(below * 100 < percent * std::ssize(times));
  }
}

std::vector<Sample> mixed_samples() {
  return {
      {0, {0ms, 1ms, 3ms}, {Kind::ran, "ok", true}},
      {0, {100ms, 100ms, 110ms}, {Kind::ran, "ok", false}},
      {1, {200ms, 205ms, 209ms}, {Kind::ran, "error", true}},
      {0, {300ms, 300ms, 301ms}, {Kind::refused, "queue_full", false}},
      {0, {400ms, 400ms, 500ms}, {Kind::unanswered, "no_reply", false}},
  };
}

TEST(Summarise, CountsEachKindOfEndApart) {
  const Summary summary = summarise(mixed_samples());
  EXPECT_EQ(summary.sent, 5U);
  EXPECT_THAT(summary.statuses, ElementsAre(Pair("error", 1), Pair("ok", 2)));
  EXPECT_THAT(summary.refusals, ElementsAre(Pair("queue_full", 1)));
  EXPECT_THAT(summary.unanswered, ElementsAre(Pair("no_reply", 1)));
  EXPECT_THAT(summary.failed_programs, ElementsAre(1));
}

TEST(Summarise, OnlyOkRunsCountTowardsTheRate) { EXPECT_DOUBLE_EQ(summarise(mixed_samples()).ok_per_second, 4); }

TEST(Summarise, LatencyCoversOnlyRunsThatRan) {
  const Summary summary = summarise(mixed_samples());
  EXPECT_EQ(summary.latency.count, 3U);
  EXPECT_EQ(summary.hits.max, 4ms);
  EXPECT_EQ(summary.misses.max, 10ms);
  EXPECT_EQ(summary.refusal_latency.max, 1ms);
  EXPECT_EQ(summary.warm_hit_rate, 2.0 / 3);
}

TEST(Summarise, LatenessIsKeptApartFromLatency) {
  const Summary summary = summarise(mixed_samples());
  EXPECT_EQ(summary.latency.p50, 4ms);
  EXPECT_EQ(summary.lateness.max, 5ms);
  EXPECT_EQ(summary.since_due.p50, 9ms);
}

TEST(Render, NamesWhatWentWrong) {
  const std::vector<Program> programs = {{"good", "python", ""}, {"bad", "python", ""}};
  const Summary summary = summarise(mixed_samples());
  EXPECT_THAT(render_table(summary, programs),
              AllOf(HasSubstr("2 of 5 ok"), HasSubstr("1 queue_full"), HasSubstr("1 no_reply"), HasSubstr("bad")));
  EXPECT_THAT(render_json(summary, programs, {}), HasSubstr(R"("failed_programs":["bad"])"));
}

TEST(Render, WhatWasNotMeasuredIsNullRatherThanZero) {
  EXPECT_THAT(render_json(summarise({}), {}, {}), HasSubstr(R"("warm_hit_rate":null,"latency_ms":null)"));
}

}  // namespace
}  // namespace sandfleet::bench
