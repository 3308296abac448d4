#include "pool/sizing/sizer.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/pool/traces.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

class Sizing : public testing::Test {
 protected:
  void begin(Duration start_time, int warm_min = 0, int warm_max = 1000) {
    sizer_ = Sizer({warm_min, warm_max}, now_);
    sizer_.started_in(start_time);
  }

  void wait(Duration time) {
    const WallTime end = now_ + time;
    for (auto tick = std::chrono::ceil<std::chrono::seconds>(now_); tick <= end; tick += 1s) sizer_.decide(tick);
    now_ = end;
  }

  // Feeds the sizer Poisson traffic, in which one run in a hundred misses.
  void serve(int seconds, double rate) {
    const WallTime start = now_;
    for (const Trace::Arrival& run : steady_trace(seconds, rate).arrivals) {
      wait(start + run.at - now_);
      sizer_.arrival(++runs_ % 100 != 0, now_);
      sizer_.decide(now_);
    }
  }

  [[nodiscard]] int size() const { return sizer_.target().size; }
  [[nodiscard]] std::string_view reason() const { return name_of(sizer_.target().reason); }

  WallTime now_ = std::chrono::sys_days(2026y / 3 / 1);
  Sizer sizer_{{}, now_};
  int runs_ = 0;
};

TEST_F(Sizing, GoesByTheMeasuredStartTime) {
  begin(2s);
  serve(60, 10);
  EXPECT_GT(size(), 25);
  EXPECT_LT(size(), 60);
  for (int start = 0; start < 300; ++start) sizer_.started_in(5ms);
  serve(60, 10);
  EXPECT_LT(size(), 10);
}

TEST_F(Sizing, FallsToWarmMinWhenTrafficStops) {
  for (const int warm_min : {0, 2}) {
    begin(100ms, warm_min);
    serve(60, 50);
    EXPECT_GT(size(), 5);
    wait(33s);
    EXPECT_EQ(size(), warm_min);
    EXPECT_EQ(reason(), "warm_min");
  }
}

TEST_F(Sizing, OnDemandWantsNoSpareUntilItKnowsItsStartTime) {
  sizer_ = Sizer({.warm_max = 1000, .is_on_demand = true}, now_);
  serve(2, 10);
  EXPECT_EQ(size(), 0);
  sizer_.started_in(20ms);
  serve(2, 10);
  EXPECT_GT(size(), 0);
}

TEST_F(Sizing, SaysWhenWarmMaxHoldsItDown) {
  begin(2s, 0, 5);
  serve(20, 10);
  EXPECT_EQ(size(), 5);
  EXPECT_EQ(reason(), "warm_max");
}

TEST_F(Sizing, HintsAddUpAreUsedUpAndLapse) {
  begin(1ms, 1, 50);
  sizer_.hint(10, 5s, now_);
  sizer_.hint(500, 1s, now_);
  EXPECT_EQ(size(), 50);
  wait(4s);
  EXPECT_EQ(size(), 10);
  EXPECT_EQ(reason(), "hint");
  sizer_.arrival(true, now_);
  EXPECT_EQ(size(), 9);
  wait(4s);
  EXPECT_EQ(sizer_.hinted_runs(), 0);
  EXPECT_NE(reason(), "hint");
}

TEST_F(Sizing, ResumesFromWhatItHadLearned) {
  begin(2s);
  serve(300, 5);
  const int before = size();
  const Learned learned = sizer_.learned();
  now_ += 10min;
  sizer_ = Sizer({0, 1000}, now_);
  sizer_.resume(learned);
  sizer_.decide(now_);
  EXPECT_NEAR(size(), before, 4);
  EXPECT_EQ(sizer_.start_time(), 2s);
}

TEST_F(Sizing, SurvivesWhateverNumbersItResumesFrom) {
  begin(2s);
  serve(10, 5);
  const Learned sound = sizer_.learned();
  for (const auto& [name, values] : sound) {
    for (const double nonsense : {-1e300, -1.0, 0.0, 1e300}) {
      Learned learned = sound;
      std::ranges::fill(learned[name], nonsense);
      begin(2s, 1, 100);
      sizer_.resume(learned);
      serve(4, 5);
      EXPECT_TRUE(size() >= 1 && size() <= 100) << name << " " << nonsense;
    }
  }
}

TEST_F(Sizing, WhatItLearnsStaysTheSameSizeAndFinite) {
  const auto count_numbers = [this] {
    std::size_t numbers = 0;
    for (const auto& [name, values] : sizer_.learned()) {
      numbers += std::ranges::count_if(values, [](double value) { return std::isfinite(value); });
    }
    return numbers;
  };
  begin(2s);
  serve(2, 5);
  const std::size_t early = count_numbers();
  serve(10, 2000);
  wait(3h);
  serve(3000, 0.01);
  EXPECT_EQ(count_numbers(), early);
}

TEST_F(Sizing, ASandboxIsWorthMoreWhereStartsAreSlow) {
  begin(10ms);
  serve(60, 1);
  const double if_fast = sizer_.worth_of(1);
  begin(2s);
  serve(60, 1);
  EXPECT_GT(sizer_.worth_of(1), 10 * if_fast);
  EXPECT_GT(sizer_.worth_of(2), sizer_.worth_of(8));
}

}  // namespace
}  // namespace sandfleet::test
