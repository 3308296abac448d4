#include "cost_model/replay.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cost_model/evaluation.hpp"
#include "tests/cost_model/cases.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

// Rules under which a run of N vCPUs takes N/12 of a host, and costs in proportion.
ReplayRules by_vcpus() {
  return {.weigh = [](Trace::Size size) { return RunWeight{12.0 / size.vcpus, size.vcpus}; }};
}

double break_even_of(const Workload& work) { return break_even_runs_per_day(work, usual_terms()).value_or(kNoLimit); }

RC_GTEST_PROP(Replay, OnePassGivesTheOverflowOfEveryNumberOfHosts, ()) {
  Trace trace = random_trace(draw(1, 1000), 80, draw(1, 4), 1, draw(1, 5));
  for (Trace::Arrival& run : trace.arrivals) run.size.vcpus = std::array{1.0F, 3.0F, 4.0F, 12.0F}.at(draw(0, 3));
  std::vector<std::vector<Trace::Arrival>> hosts(draw(1, 8));
  double all_usd = 0;
  double overflow_usd = 0;
  for (const Trace::Arrival& run : trace.arrivals) {
    const auto host = std::ranges::find_if(hosts, [&](const std::vector<Trace::Arrival>& placed) {
      float vcpus = run.size.vcpus;
      for (const Trace::Arrival& other : placed) vcpus += other.at + other.duration > run.at ? other.size.vcpus : 0;
      return vcpus <= 12;
    });
    const double usd = run.size.vcpus * to_seconds(run.duration);
    all_usd += usd;
    if (host == hosts.end()) {
      overflow_usd += usd;
    } else {
      host->push_back(run);
    }
  }
  const Replay replay = replay_trace(trace, trace.arrivals.back().at, by_vcpus());
  RC_ASSERT(std::abs(replay.overflow(static_cast<double>(hosts.size())).cost_share - (overflow_usd / all_usd)) < 1e-9);
}

TEST(Replay, FreesASlotForARunThatComesJustAsAnotherEnds) {
  ReplayRules rules = by_vcpus();
  rules.window = 10s;
  const Replay replay = replay_trace({.arrivals = {{0s, 10s, {12}}, {10s, 10s, {12}}, {15s, 20s, {12}}}}, 40s, rules);
  EXPECT_EQ(replay.load, 1);
  EXPECT_EQ(replay.peak_runs, 2);
  EXPECT_EQ(replay.overflow(1).time_share, 0.5);
  EXPECT_EQ(replay.hosts_for_waiting, 2);
  EXPECT_EQ(replay.runs_in_window, 2);
}

// Also at other volumes than the trace's own, because break-even rests on those.
TEST(Replay, OfAPoissonTraceAgreesWithTheFormula) {
  const std::array traces{workload_of(random_trace(1, 60'000, 1, 0.05, 60), plain_terms()),
                          workload_of(random_trace(2, 60'000, 1, 0.2, 60), plain_terms()),
                          workload_of(random_trace(3, 60'000, 1, 6, 5), plain_terms())};
  EXPECT_TRUE(rc::check([&] {
    const Workload& trace = traces.at(draw(0, 2));
    const Workload replayed = trace.at_volume(trace.runs_per_day * draw(50, 200) / 100);
    const Workload formula{replayed.runs_per_day, replayed.mean_duration_s};
    const double hosts = draw(1, 4);
    RC_ASSERT(std::abs(replayed.overflow(hosts, 16).time_share - formula.overflow(hosts, 16).time_share) < 0.02);
    const double ratio = cheapest_option(replayed, plain_terms()).usd() / cheapest_option(formula, plain_terms()).usd();
    RC_ASSERT(std::abs(ratio - 1) < 0.03);
  }));
  EXPECT_NEAR(break_even_runs_per_day(traces[0], plain_terms()).value_or(0), 12'851, 200);
}

TEST(Replay, CountsThePeaksThatAFormulaWouldMiss) {
  const Workload bursts = workload_of(random_trace(1, 200, 100, 0.002, 60));
  const Workload steady{bursts.runs_per_day, bursts.mean_duration_s};
  EXPECT_EQ(cheapest_option(steady, plain_terms()).hosts, 1);
  EXPECT_EQ(cheapest_option(bursts, plain_terms()).hosts, 0);
  EXPECT_GE(all_local(bursts, usual_terms()).hosts, 7);
}

TEST(Replay, OneRareBurstDoesNotRuleTheCloudOut) {
  Trace trace = random_trace(1, 2000, 1, 0.02, 5);
  trace.arrivals.insert(trace.arrivals.begin(), 10, {0s, 5s});
  EXPECT_TRUE(with_hosts(workload_of(trace), usual_terms(), 0).is_feasible);
}

TEST(Sample, OfPoissonTrafficGivesItsBreakEvenWithinTheRange) {
  const double truth = break_even_of({.mean_duration_s = 5});
  for (const int runs_per_day : {50, 200, 2000}) {
    int covered = 0;
    for (int seed = 1; seed <= 40; ++seed) {
      const Workload work = workload_of(random_trace(seed, 2 * runs_per_day, 1, runs_per_day / 86'400.0, 5));
      EXPECT_NEAR(break_even_of(work) / break_even_of({.mean_duration_s = work.mean_duration_s}), 1, 0.15) << seed;
      const BreakEvenRange range = break_even_range(work, usual_terms(), true);
      covered += range.low <= truth && truth <= range.high ? 1 : 0;
      EXPECT_LT(*range.high / *range.low, runs_per_day == 50 ? 3 : 2) << seed;
    }
    EXPECT_GE(covered, 37) << runs_per_day;
  }
}

TEST(Sample, KeepsBurstsAsSmallAsPairs) {
  const Workload pairs = workload_of(random_trace(1, 200, 2, 100 / 86'400.0, 5));
  EXPECT_NEAR(pairs.sample.pattern.burst_in_start, 2, 0.1);
  EXPECT_LT(break_even_of(pairs), 0.8 * break_even_of({.mean_duration_s = pairs.mean_duration_s}));
}

TEST(Sample, ThinnedFromOfficeHoursForetellsTheFullTraffic) {
  Trace full = random_trace(1, 3 * 43'200, 1, 0.5, 60);
  std::erase_if(full.arrivals, [](const Trace::Arrival& run) { return run.at % 24h > 8h || run.at >= 72h; });
  Trace thin = full;
  int count = 0;
  std::erase_if(thin.arrivals, [&](const Trace::Arrival& run) { return (run.duration.count() + count++) % 50 != 0; });
  for (Trace* trace : {&full, &thin}) trace->arrivals.push_back({72h, 60s});
  const Workload truth = workload_of(full, plain_terms());
  const Workload foretold = workload_of(thin, plain_terms()).at_volume(truth.runs_per_day);
  const Workload steady{truth.runs_per_day, truth.mean_duration_s};
  EXPECT_NEAR(foretold.overflow(1, 16).time_share, truth.overflow(1, 16).time_share, 0.08);
  EXPECT_LT(steady.overflow(1, 16).time_share, truth.overflow(1, 16).time_share / 10);
}

}  // namespace
}  // namespace sandfleet::test
