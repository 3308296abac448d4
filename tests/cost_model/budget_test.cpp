#include "cost_model/budget.hpp"

#include <gtest/gtest.h>

#include <map>

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

constexpr WallTime kNewYear{std::chrono::sys_days(std::chrono::year(2026) / 1 / 1)};

TEST(Budget, CountsASandboxUpToItsExpiryUntilItIsSettled) {
  Budget budget({}, {.usd_per_day = 100}, kNewYear, 10, 10);
  budget.reserve(1, {{kNewYear, kNewYear + 80s}, 1});
  EXPECT_FALSE(budget.cap_passed_by(10, kNewYear + 5s));
  EXPECT_TRUE(budget.cap_passed_by(11, kNewYear + 500s));
  budget.settle(1, {{kNewYear, kNewYear + 20s}, 1}, 0.5, kNewYear + 500s);
  EXPECT_DOUBLE_EQ(budget.balances(kNewYear + 500s)[0].spent_usd, 30.5);
  EXPECT_FALSE(budget.cap_passed_by(69, kNewYear + 500s));
}

TEST(Budget, BeginsEachDayAndMonthAnewInItsTimeZone) {
  const WallTime midnight = kNewYear + 23h;
  const Budget budget(Calendar("Europe/Berlin"), {10, 15}, kNewYear, 10, 10);
  EXPECT_EQ(budget.cap_passed_by(1, midnight - 1s).value_or(Budget::Balance{TimeUnit::hour}).unit, TimeUnit::day);
  EXPECT_FALSE(budget.cap_passed_by(5, midnight));
  EXPECT_EQ(budget.cap_passed_by(6, midnight).value_or(Budget::Balance()).unit, TimeUnit::month);
  EXPECT_FALSE(budget.cap_passed_by(10, midnight + std::chrono::days(30)));
  EXPECT_TRUE(budget.cap_passed_by(1, kNewYear - 48h)) << "a clock that is set back opened a new day";
}

TEST(Budget, HoldsAReservationThatLapsesAndChargesNothingForIt) {
  Budget budget({}, {.usd_per_day = 100}, kNewYear, 0, 0);
  budget.reserve(1, {{kNewYear, kNewYear + 80s}, 1});
  budget.let_lapse(1, kNewYear + 1s);
  EXPECT_TRUE(budget.cap_passed_by(21, kNewYear + 79s));
  EXPECT_FALSE(budget.cap_passed_by(100, kNewYear + 80s));
}

RC_GTEST_PROP(Budget, LetsNoDayPassItsCap, ()) {
  constexpr double kCap = 30'000;
  Budget budget({}, {.usd_per_day = kCap}, kNewYear, 0, 0);
  std::map<SandboxId, Period> alive;
  std::map<WallTime, double> spent;
  WallTime now = kNewYear;
  const auto end = [&](SandboxId id) {
    const Period real = overlap(alive.at(id), {kNewYear, now});
    budget.settle(id, {real, 1}, 0, now);
    for (WallTime day = kNewYear; day < real.end; day += 24h)
      spent[day] += to_seconds(overlap(real, {day, day + 24h}).length());
    alive.erase(id);
  };
  for (SandboxId id = 1; id < 200; ++id) {
    now += std::chrono::seconds(draw(0, 4000));
    const Duration life = std::chrono::seconds(draw(1, 20'000));
    if (!budget.cap_passed_by(to_seconds(life), now)) budget.reserve(id, {alive[id] = {now, now + life}, 1});
    if (!alive.empty() && draw(0, 2) == 0) end(alive.begin()->first);
  }
  while (!alive.empty()) end(alive.begin()->first);
  for (const auto& [day, usd] : spent) RC_ASSERT(usd <= kCap);
}

}  // namespace
}  // namespace sandfleet::test
