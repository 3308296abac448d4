#include "core/calendar.hpp"

#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

Period named(const char* text, const Calendar& calendar = {}) { return calendar.parse(text).value_or(kAllTime); }

TEST(Calendar, HasShortAndLongDaysWhereClocksChange) {
  const Calendar berlin("Europe/Berlin");
  EXPECT_EQ(named("2026-03-29", berlin).length(), 23h);
  EXPECT_EQ(named("2026-10-25", berlin).length(), 25h);
  EXPECT_EQ(named("2026-02", berlin), (Period{named("2026-01-31T23:00Z").start, named("2026-02-28T23:00Z").start}));
}

TEST(Calendar, TellsARepeatedHourFromTheFirst) {
  const Calendar berlin("Europe/Berlin");
  const WallTime first = named("2026-10-25T00:30Z").start;
  EXPECT_EQ(berlin.name_of(first, TimeUnit::hour), "2026-10-25T02:00+02:00");
  EXPECT_EQ(berlin.name_of(first + 1h, TimeUnit::hour), "2026-10-25T02:00+01:00");
}

TEST(Calendar, ReadsATimeWithoutAnOffsetInItsOwnZone) {
  const Calendar india("Asia/Kolkata");
  EXPECT_EQ(Calendar().timestamp(named("2026-03-01T12:00", india).start), "2026-03-01T06:30:00Z");
  EXPECT_EQ(india.timestamp(named("2026-03-01T12:00:00-01:00", india).start), "2026-03-01T18:30:00+05:30");
}

TEST(Calendar, RefusesWhatIsNoTimeOrZone) {
  for (const char* text : {"", "2026", "2026-13", "2026-02-30", "2026-03-01T25:00", "2026-03-01 soon", "01/02/2026"}) {
    EXPECT_EQ(Calendar().parse(text), std::nullopt) << text;
  }
  EXPECT_THROW(Calendar("Mars/Olympus"), std::invalid_argument);
}

// The zones include one whose clocks change by half an hour, one that changes at midnight, and one with an offset of 45
// minutes.
RC_GTEST_PROP(Calendar, PeriodsFollowEachOtherWithoutGaps, ()) {
  const std::array zones{"UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "Asia/Kathmandu"};
  const std::array changes{"2026-03-08", "2026-03-29", "2026-04-04", "2026-10-03", "2026-10-25", "2026-11-01"};
  const Calendar calendar(zones.at(draw(0, 4)));
  const auto unit = static_cast<TimeUnit>(draw(0, 2));
  WallTime time = named(changes.at(draw(0, 5))).start - std::chrono::minutes(draw(0, 600));
  for (int step = 0; step < 36; ++step) {
    const Period period = calendar.period_of(time, unit);
    RC_ASSERT(period.contains(time));
    RC_ASSERT(calendar.period_of(period.end - 1us, unit) == period);
    RC_ASSERT(calendar.period_of(period.end, unit).start == period.end);
    RC_ASSERT(calendar.name_of(period.end, unit) != calendar.name_of(time, unit));
    time = period.end;
  }
}

}  // namespace
}  // namespace sandfleet::test
