#include "scheduler/program_clock.hpp"

#include <gtest/gtest.h>

#include "tests/support/manual_clock.hpp"

namespace sandfleet::test {
namespace {

TEST(ProgramClock, RingsOnceAProgramHasHadItsTime) {
  using std::chrono::seconds;
  ManualClock real([] {});
  const auto clock = std::make_shared<ProgramClock>(real);
  int rings = 0;
  auto alarm = clock->after(seconds(10), [&rings] { ++rings; });

  real.advance(seconds(6));
  clock->leave_out(seconds(2));
  ProgramClock::Stop first = clock->stop();
  ProgramClock::Stop second = clock->stop();
  real.advance(seconds(50));
  first.reset();
  real.advance(seconds(50));
  second.reset();
  real.advance(seconds(5));
  EXPECT_EQ(rings, 0);
  real.advance(seconds(1));
  EXPECT_EQ(rings, 1);

  EXPECT_TRUE(clock->has_alarms());
  alarm.reset();
  EXPECT_FALSE(clock->has_alarms());
}

}  // namespace
}  // namespace sandfleet::test
