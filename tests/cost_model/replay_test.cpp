#include "cost_model/replay.hpp"

#include <algorithm>
#include <cmath>

#include "cost_model/capacity.hpp"
#include "tests/cost_model/cases.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

TEST(Replay, SizesTheWarmPoolForTheBurstsAndNotForTheMeanRate) {
  Trace trace{.has_durations = true};
  for (int run = 0; run < 1000; ++run) trace.arrivals.push_back({run / 50 * 10min, 1s});
  const Workload work = replayed_workload(std::make_shared<Replay>(trace, 200min), 1);
  EXPECT_EQ(work.pool_for_missing(0.01, 2), 50);
  EXPECT_EQ(work.pool_for_missing(0.11, 2), 45);
}

RC_GTEST_PROP(Replay, OnePassGivesTheOverflowOfEveryNumberOfSlots, ()) {
  const Workload work = random_workload(draw(1, 1000), 80, draw(1, 4), 1, draw(1, 5));
  const auto slots = static_cast<std::size_t>(draw(1, 15));
  const std::vector<Trace::Arrival>& runs = work.replay->trace().arrivals;
  std::vector<Duration> ends;
  double overflowed = 0;
  for (const Trace::Arrival& run : runs) {
    std::erase_if(ends, [&](Duration end) { return end <= run.at; });
    if (ends.size() < slots) {
      ends.push_back(run.at + run.duration);
    } else {
      ++overflowed;
    }
  }
  const double share = work.overflow(static_cast<double>(slots)).run_share;
  RC_ASSERT(std::abs((share * static_cast<double>(runs.size())) - overflowed) < 1e-6);
}

// Also at other volumes than its own, which break-even rests on.
TEST(Replay, OfAPoissonTraceAgreesWithTheFormula) {
  const std::array traces{random_workload(1, 60'000, 1, 0.05, 60), random_workload(2, 60'000, 1, 0.2, 60),
                          random_workload(3, 60'000, 1, 6, 5)};
  EXPECT_TRUE(rc::check([&] {
    const Workload& trace = traces.at(draw(0, 2));
    const Workload replayed = trace.at_volume(trace.runs_per_day * draw(50, 200) / 100);
    const Workload formula{replayed.runs_per_day, replayed.mean_duration_s};
    const double slots = draw(1, 60);
    RC_ASSERT(std::abs(replayed.overflow(slots).time_share - formula.overflow(slots).time_share) < 0.02);
    RC_ASSERT(std::abs((cheapest_mix(replayed, usual_terms()).usd() / cheapest_mix(formula, usual_terms()).usd()) - 1) <
              0.03);
  }));
  EXPECT_NEAR(break_even_runs_per_day(traces[0], usual_terms()).value_or(0), 12'851, 200);
}

TEST(Replay, CountsThePeaksThatAFormulaWouldMiss) {
  const Workload bursts = random_workload(1, 200, 100, 0.002, 60);
  const Workload steady{bursts.runs_per_day, bursts.mean_duration_s};
  EXPECT_EQ(cheapest_mix(steady, usual_terms()).hosts, 1);
  EXPECT_EQ(cheapest_mix(bursts, usual_terms()).hosts, 0);
  EXPECT_GE(all_local(bursts, usual_terms()).hosts, 7);
}

TEST(Replay, FreesASlotForARunThatComesJustAsAnotherEnds) {
  const Replay replay({.arrivals = {{0s, 10s}, {10s, 10s}, {15s, 20s}}, .has_durations = true}, 40s);
  EXPECT_EQ(replay.load(), 1);
  EXPECT_EQ(replay.peak(1), 2);
  EXPECT_EQ(replay.overflow(1, 1).time_share, 0.5);
  EXPECT_EQ(replay.slots_for_waiting(0.01, 1, 1), 2);
  EXPECT_EQ(replay.most_arrivals_within(10s), 2U);
}

}  // namespace
}  // namespace sandfleet::test
