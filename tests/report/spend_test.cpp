#include "report/spend/spend.hpp"

#include <gmock/gmock.h>

#include "report/spend/charges.hpp"
#include "report/spend/forecast.hpp"
#include "tests/report/test_ledger.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

class Spending : public testing::Test, public TestLedger {};

TEST_F(Spending, IsSplitAtABoundaryAndItsRunCountsWhereItEnds) {
  start_daemon(at("2026-03-01"));
  record({.start = at("2026-03-01T23:50"), .busy = 30min});
  const SpendReport daily = report({.group_by = {"day"}});
  EXPECT_EQ(busy_time(group_of(daily, {"2026-03-01"})), 10min);
  EXPECT_EQ(busy_time(group_of(daily, {"2026-03-02"})), 20min);
  EXPECT_EQ(group_of(daily, {"2026-03-02"}).usage.runs, 1);
  EXPECT_EQ(busy_time(group_of(report({.group_by = {"day"}, .timezone = "Asia/Tokyo"}), {"2026-03-02"})), 30min);
  EXPECT_EQ(busy_time(report({.from = "2026-03-01T23:55", .to = "2026-03-02T00:02"}).total), 7min);
}

TEST_F(Spending, OfALiveSandboxCountsUpToNowOrToADeadDaemonsLastHeartbeat) {
  start_daemon(at("2026-03-01"));
  record({.start = at("2026-03-01")});
  beat(at("2026-03-01T00:10"));
  EXPECT_EQ(busy_time(report({}, at("2026-03-01T00:25")).total), 25min);
  EXPECT_EQ(busy_time(report({}).total), 10min);
}

TEST_F(Spending, OnTheHostAddsUpToItsPriceAtTheTime) {
  start_daemon(at("2026-03-01"), {.host_usd_per_hour = 1});
  record({.start = at("2026-03-01"), .busy = 1000s});
  record({.start = at("2026-03-01"), .busy = 2000s, .backend = "e2b"});
  maintain(at("2026-03-02"));
  start_daemon(at("2026-03-02"), {.host_usd_per_hour = 5});
  maintain(at("2026-03-03"));
  const SpendReport daily = report({.group_by = {"day,backend"}});
  EXPECT_NEAR(group_of(daily, {"2026-03-01", "local"}).unused_host_usd, 23.9, 1e-9);
  EXPECT_NEAR(group_of(daily, {"2026-03-01", "local"}).total_usd(), 24, 1e-9);
  EXPECT_NEAR(group_of(daily, {"2026-03-01", "e2b"}).total_usd(), 0.2, 1e-9);
  EXPECT_NEAR(group_of(daily, {"2026-03-02", "local"}).total_usd(), 120, 1e-9);
}

TEST_F(Spending, OnTheHostCoversAGapInWhichASandboxRanOn) {
  start_daemon(at("2026-03-01"), {.host_usd_per_hour = 1});
  record({.start = at("2026-03-01"), .payer = {"acme"}, .usd_per_second = 0.5 / 3600});
  maintain(at("2026-03-01T01:00"));
  start_daemon(at("2026-03-01T09:00"), {.host_usd_per_hour = 1}, {.leases = {{1, {}}}});
  maintain(at("2026-03-01T10:00"));
  const Spend total = report({}).total;
  EXPECT_EQ(busy_time(total), 10h);
  EXPECT_NEAR(total.unused_host_usd, 5, 1e-9);
  EXPECT_NEAR(total.total_usd(), 10, 1e-9);
}

TEST_F(Spending, OnMonthlyPricesComesToThosePricesInAnyMonth) {
  start_daemon(at("2026-02"), {.ops_usd_per_month = 500, .fees_usd_per_month = 150});
  beat(at("2026-04"));
  for (const char* month : {"2026-02", "2026-03"}) {
    const Spend total = report({.period = month}).total;
    EXPECT_NEAR(total.operations_usd, 500, 1e-9);
    EXPECT_NEAR(total.fees_usd, 150, 1e-9);
  }
}

TEST_F(Spending, IsCorrectedOnlyOnTheAdjustmentsDateAndAccount) {
  start_daemon(at("2026-03-01"));
  record({.start = at("2026-03-01"), .busy = 1000s, .payer = {"acme"}, .backend = "e2b"});
  add_adjustment(file.path(), {at("2026-03-05"), at("2026-04-01"), -0.04, "wrong rate", {.tenant = "acme"}});
  EXPECT_NEAR(report({.period = "2026-03-01"}).total.total_usd(), 0.1, 1e-12);
  EXPECT_NEAR(group_of(report({.group_by = {"tenant"}}), {"acme"}).total_usd(), 0.06, 1e-12);
}

TEST_F(Spending, ElsewhereIsAtTheSizeAndIncrementSoldThere) {
  start_daemon(at("2026-03-01"));
  record({.start = at("2026-03-01"), .idle = 100s, .busy = 250ms});
  const Spend total = report({}).total;
  const double e2b_rate = (2 * 0.000014) + (0.5 * 0.0000045);  // An image that is not listed has the vCPUs of `base`.
  EXPECT_NEAR(total.elsewhere.at("e2b").work_usd / e2b_rate, 1, 0.01);
  EXPECT_NEAR(total.elsewhere.at("e2b").pools_usd / e2b_rate, 100, 1e-9);
  EXPECT_NEAR(total.elsewhere.at("daytona").pools_usd, 100 * (0.000014 + 0.0000045), 1e-12);
}

TEST_F(Spending, IsForecastAtTheLastWeeksRate) {
  start_daemon(at("2026-03-01"), {.host_usd_per_hour = 1});
  beat(at("2026-03-11"));
  start_daemon(at("2026-03-11"), {.host_usd_per_hour = 2});
  const LedgerSnapshot ledger(file.path(), at("2026-03-21"));
  const auto month_end = [&](const SpendRequest& request) {
    const auto found = forecast({&ledger, 1}, parse_spend_request(request, {}, {}, 100), at("2026-03-21"));
    return found ? found->month_end_usd : -1;
  };
  EXPECT_NEAR(month_end({}), (10 * 24) + (21 * 48), 1e-6);
  EXPECT_EQ(month_end({.period = "2026-02"}), -1);
}

TEST_F(Spending, AsFocusChargesAddsUpToTheTotal) {
  start_daemon(at("2026-03-01"), {.host_usd_per_hour = 1, .ops_usd_per_month = 500, .fees_usd_per_month = 150});
  record({.start = at("2026-03-01"), .idle = 1h, .busy = 30h, .payer = {"acme"}, .backend = "e2b"});
  add_adjustment(file.path(), {at("2026-03-02"), at("2026-03-02"), -3, "credit"});
  maintain(at("2026-03-04"));
  const SpendReport daily = report({.group_by = {"tenant,day,backend"}});
  double usd = 0;
  for (const FocusCharge& charge : charges_of(daily)) usd += charge.usd;
  EXPECT_NEAR(usd, 72 + (650.0 * 3 / 31) + 0.036 + 10.8 - 3, 1e-9);
  EXPECT_NEAR(usd, daily.total.total_usd(), 1e-9);
}

TEST_F(Spending, OfOneTenantIsCappedByItsOwnGroupsAlone) {
  start_daemon(at("2026-03-01"));
  record({.start = at("2026-03-01"), .busy = 1s, .payer = {"quiet", "one"}});
  for (const char* tool : {"a", "b", "c", "d"})
    record({.start = at("2026-03-01"), .busy = 1s, .payer = {"busy", tool}});
  const LedgerSnapshot ledger(file.path(), at("2026-03-02"));
  const auto runs_of = [&](const char* tenant) {
    SpendQuery query = parse_spend_request({.group_by = {"tool"}}, {}, {}, 3);
    query.usage.only_tenant = tenant;
    return add_up({&ledger, 1}, query.regrouped(query.group_by), {}).total.usage.runs;
  };
  EXPECT_EQ(runs_of("quiet"), 1);
  EXPECT_THROW(runs_of("busy"), InvalidParameter);
}

TEST_F(Spending, RefusesABadRequestByName) {
  start_daemon(at("2026-01"));
  beat(at("2026-12"));
  const std::pair<SpendRequest, const char*> cases[] = {
      {{.from = "yesterday"}, "from"},
      {{.from = "2026-03-01", .to = "2026-03-01"}, "to"},
      {{.period = "2026-03", .last = "1d"}, "period"},
      {{.last = "0d"}, "last"},
      {{.last = "1w"}, "last"},
      {{.group_by = {"day,hour"}}, "group_by"},
      {{.group_by = {"colour"}}, "group_by"},
      {{.group_by = {"label:"}}, "group_by"},
      {{.group_by = {"hour"}}, "group_by"},  // Too many groups.
      {{.timezone = "Berlin"}, "timezone"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { std::ignore = report(each.first); },
                testing::Throws<InvalidParameter>(testing::Property(&InvalidParameter::name, each.second)));
  }
}

}  // namespace
}  // namespace sandfleet::test
