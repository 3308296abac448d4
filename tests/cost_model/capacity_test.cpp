#include "cost_model/capacity.hpp"

#include <gmock/gmock.h>

#include "cost_model/evaluation.hpp"
#include "tests/cost_model/cases.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::Optional;

std::optional<double> break_even(double duration_s, const PlanTerms& terms = plain_terms()) {
  return break_even_runs_per_day({.mean_duration_s = duration_s}, terms);
}

auto is_about(double runs_per_day) { return Optional(DoubleNear(runs_per_day, 1)); }

TEST(PlainFormula, BreakEvenByDuration) {
  EXPECT_THAT(break_even(5), is_about(154'207));
  EXPECT_THAT(break_even(30), is_about(25'701));
  EXPECT_THAT(break_even(60), is_about(12'851));
  EXPECT_THAT(break_even(120), is_about(6425));
}

// docs/cost-model.md states these figures.
TEST(RuleOfThumb, HoldsFrom20To71Seconds) {
  for (int duration_s = 10; duration_s <= 80; ++duration_s) {
    const std::optional<double> volume = break_even(duration_s, usual_terms());
    EXPECT_EQ(volume >= 10'000 && volume <= 20'000, duration_s >= 20 && duration_s <= 71) << duration_s;
  }
  EXPECT_THAT(break_even(60, usual_terms()), is_about(11'882));
}

TEST(PlainFormula, BreakEvenByOperationsCost) {
  PlanTerms terms = plain_terms();
  terms.ops_usd_per_month = {0};
  EXPECT_THAT(break_even(60, terms), is_about(6678));
  terms.ops_usd_per_month = {2000};
  EXPECT_THAT(break_even(60, terms), is_about(40'087));
  EXPECT_EQ(cheapest_option({40'090, 60}, terms).hosts, 2);
}

TEST(PlainFormula, BreakEvenBySize) {
  PlanTerms terms = plain_terms();
  terms.memory_gib = {0.5};
  EXPECT_THAT(break_even(60, terms), is_about(24'121));
  terms.vcpus = {1};
  terms.given_slots_per_host = {64};
  EXPECT_THAT(break_even(5.6, terms), is_about(385'700));
}

TEST(PlainFormula, ADearHostNeverBreaksEven) {
  PlanTerms terms = plain_terms();
  terms.host.usd_per_hour = {1.5};
  terms.given_slots_per_host = {8};
  for (const double duration_s : {0.1, 60.0, 3600.0}) EXPECT_EQ(break_even(duration_s, terms), std::nullopt);
}

TEST(PlainFormula, MonthlyCostByVolume) {
  const struct {
    double runs_per_day, all_cloud_usd, hosts, overflow, best_usd;
  } cases[] = {{5000, 564, 0, 1, 564},
               {15'000, 1392, 1, 0.0286, 1238.42},
               {40'000, 3462, 2, 0.0634, 1966.01},
               {200'000, 16'710, 10, 0.0071, 6296.96}};
  for (const auto& each : cases) {
    const PlanResult result = evaluate_plan({each.runs_per_day, 60}, plain_terms());
    EXPECT_NEAR(result.all_cloud.usd(), each.all_cloud_usd, 0.005);
    EXPECT_EQ(result.best.hosts, each.hosts);
    EXPECT_NEAR(result.best.overflow_share, each.overflow, 0.00005);
    EXPECT_NEAR(result.best.usd(), each.best_usd, 0.005);
  }
}

TEST(WorkedCases, WarmSandboxesCostMoreThanShortRuns) {
  PlanTerms terms = usual_terms();
  terms.memory_gib = {0.5};
  terms.given_warm_sandboxes = {2};
  const Deployment cloud = with_hosts({2000, 5.6}, terms, 0);
  EXPECT_NEAR(cloud.cloud_busy_usd, 10, 0.5);
  EXPECT_NEAR(cloud.cloud_starting_usd + cloud.cloud_idle_usd, 157, 1);
}

TEST(Capacity, AllLocalHasHostsForThePeaksAndNoFee) {
  const Deployment local = all_local({15'000, 60}, usual_terms());
  EXPECT_EQ(local.hosts, 2);
  EXPECT_NEAR(local.usd(), (2 * 552.96) + 500, 1e-9);
}

TEST(Capacity, CommittedHostsArePaidForAndSoUsed) {
  PlanTerms terms = usual_terms();
  terms.committed_hosts = {2};
  const PlanResult result = evaluate_plan({100, 60}, terms);
  EXPECT_EQ(result.best.hosts, 2);
  EXPECT_NEAR(result.all_cloud.own_usd(), (2 * 552.96) + 500, 1e-9);
}

TEST(Capacity, AnExceededLimitIsNamedAndWithOverheadsBuysAnUpgrade) {
  PlanTerms terms = plain_terms();
  const Workload work{20'000, 600};
  const Deployment plain = with_hosts(work, terms, 0);
  EXPECT_EQ(plain.fee_usd, 150);
  EXPECT_THAT(limits_exceeded(plain.needs, terms.cloud.plans.front(), terms),
              ElementsAre(FieldsAre(ExceededLimit::Limit::sandboxes, testing::Gt(work.load()), 100)));
  terms.counts_overheads = true;
  EXPECT_EQ(with_hosts(work, terms, 0).fee_usd, 650);
}

TEST(Catalogue, BillsTheSizeThatIsOnSaleForAnImage) {
  const CloudPrice e2b = usual_terms().cloud;
  const struct {
    const char* behaviour;
    SandboxSize limits;
    const char* image;
    SandboxSize billed;
  } cases[] = {{"one vCPU is on sale", {0.5, 0.25}, "", {1, 0.5}},
               {"three are not", {3, 1}, "", {4, 1}},
               {"an image fixes the size", {0.5, 0.25}, "base", {2, 0.5}},
               {"whatever the limit on CPU", {4, 1}, "code-interpreter-v1", {2, 2}},
               {"too small an image cannot be used", {0.5, 8}, "base", {2, 8}},
               {"an unknown image has the usual size at least", {0.5, 1}, "ours", {2, 1}}};
  for (const auto& [behaviour, limits, image, billed] : cases) {
    EXPECT_THAT(e2b.size_billed(limits, image), FieldsAre(billed.vcpus, billed.memory_gib)) << behaviour;
  }
}

TEST(Projection, GrowthGivesTheFirstMonthPastBreakEven) {
  const std::vector<FutureMonth> months = project({5000, 60}, plain_terms(), 0.1);
  ASSERT_NE(first_change(months), nullptr);
  EXPECT_EQ(first_change(months)->month, 10) << "5,000 x 1.1^10 is the first above 12,851";
  EXPECT_EQ(first_change(project({5000, 60}, usual_terms(), 0)), nullptr);
}

TEST(Projection, AnUpfrontPriceIsPaidBackFromWhatTheHostSaves) {
  PlanTerms terms = plain_terms();
  terms.host.usd_per_hour = {0};
  terms.host.upfront_usd = {5000};
  EXPECT_EQ(payback_month({15'000, 60}, terms, 1, 0), 8) << "it saves 1,392 - (1,238.42 - 552.96) a month";
  EXPECT_EQ(payback_month({1000, 60}, terms, 1, 0), std::nullopt);
}

PlanTerms draw_terms() {
  PlanTerms terms = usual_terms(draw(0, 1));
  terms.host.usd_per_hour = {draw(0, 200) / 100.0};
  terms.given_slots_per_host = Quote{1.0 * draw(1, 40)};
  terms.ops_usd_per_month = {100.0 * draw(0, 20)};
  terms.committed_hosts = {1.0 * std::max(0, draw(-6, 3))};
  terms.counts_overheads = draw(0, 1) == 1;
  return terms;
}

RC_GTEST_PROP(Capacity, TheChosenOptionIsTheCheapestThatCanBeCarriedOut, ()) {
  const PlanTerms terms = draw_terms();
  const double duration_s = draw(1, 120);
  const double per_second = draw(1, 1500) / 10.0 / duration_s;
  const Workload work =
      draw(0, 1) == 0 ? Workload{per_second * 86'400, duration_s}
                      : workload_of(random_trace(draw(1, 1000), 100, draw(1, 8), per_second / 4, duration_s), terms);
  const Deployment chosen = cheapest_option(work, terms);
  RC_ASSERT(chosen.is_feasible);
  if (terms.counts_overheads) {
    RC_ASSERT(chosen.usd() <= all_local(work, terms).usd() * (1 + 1e-9));
    if (chosen.plan) RC_ASSERT(limits_exceeded(chosen.needs, terms.cloud.plans[*chosen.plan], terms).empty());
  }
  for (int hosts = 0; (hosts - 4) * terms.slots_per_host() < 2 * work.runs_at_once(); ++hosts) {
    const Deployment other = with_hosts(work, terms, hosts);
    RC_ASSERT(!other.is_feasible || chosen.usd() <= other.usd() * (1 + 1e-9));
  }
}

RC_GTEST_PROP(Capacity, BreakEvenIsWhereHostsFirstWin, ()) {
  PlanTerms terms = draw_terms();
  terms.committed_hosts = {};
  const Workload work{.mean_duration_s = 1.0 * draw(1, 600)};
  const std::optional<double> volume = break_even_runs_per_day(work, terms);
  if (volume == 0) RC_DISCARD("hosts win at any volume");
  if (volume) RC_ASSERT(cheapest_option(work.at_volume(*volume), terms).hosts > 0);
  // With overheads the cost has steps, and the search may pass over a narrow win just before one.
  const double below = volume.value_or(1e6) * draw(1, 999) / 1000;
  const double cloud_usd = with_hosts(work.at_volume(below), terms, 0).usd();
  RC_ASSERT(cheapest_option(work.at_volume(below), terms).usd() >= cloud_usd * (terms.counts_overheads ? 0.99 : 1));
}

}  // namespace
}  // namespace sandfleet::test
