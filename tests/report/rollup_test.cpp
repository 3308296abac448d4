// Tests roll-ups and retention by what a report says before and after them.
#include "store/rollup.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "report/spend/measures.hpp"
#include "store/migrations.hpp"
#include "tests/report/test_ledger.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

std::string one_of(const std::vector<std::string>& choices) {
  return choices[draw(0, static_cast<int>(choices.size()) - 1)];
}

std::string draw_zone() { return one_of({"UTC", "Europe/Berlin", "Asia/Kolkata"}); }

// A time in five days that include a change of the clocks and the end of a month.
WallTime draw_time() { return at("2026-03-28") + std::chrono::seconds(draw(0, 5 * 86'400)); }

SandboxLife draw_life() {
  SandboxLife life{draw_time(),
                   std::chrono::seconds(draw(0, 2) * 2000),
                   std::chrono::milliseconds(draw(0, 9'000'000)),
                   {one_of({"", "acme", "globex"}), one_of({"", "search"})},
                   one_of({"python", "shell"}),
                   one_of({"local", "e2b"})};
  if (draw(0, 2) > 0) life.payer.labels["team"] = one_of({"", "red", "blue"});
  if (draw(0, 9) == 0) life.busy.reset();
  return life;
}

std::vector<std::string> draw_grouping() {
  std::vector<std::string> grouping{one_of({"hour", "day", "month", "template"})};
  for (const char* dimension : {"tenant", "tool", "backend", "label:team"}) {
    if (draw(0, 1) == 1) grouping.emplace_back(dimension);
  }
  return grouping;
}

void assert_same(const Spend& one, const Spend& other) {
  const std::vector<Measure> expected = measures_of(one);
  const std::vector<Measure> found = measures_of(other);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const bool differs = std::abs(expected[index].value.value_or(-1) - found[index].value.value_or(-1)) > 1e-8;
    if (differs) RC_FAIL(expected[index].name);
  }
}

void assert_same(const SpendReport& one, const SpendReport& other) {
  RC_ASSERT(one.groups.size() == other.groups.size());
  for (const auto& [key, spend] : one.groups) assert_same(spend, other.groups.at(key));
}

void fill(TestLedger& ledger, const std::string& zone, Duration keep_detail) {
  ledger.start_daemon(
      at("2026-03-28"),
      {.host_usd_per_hour = 2, .ops_usd_per_month = 500, .calendar = Calendar(zone), .keep_detail = keep_detail});
  for (int left = draw(1, 25); left > 0; --left) ledger.record(draw_life());
  add_adjustment(ledger.file.path(), {draw_time(), draw_time(), 7, "late invoice", {.backend = "e2b"}});
  ledger.beat(at("2026-04-03"));
}

RC_GTEST_PROP(RollUps, AnyGroupingSumsToTheTotalAndIsTheSameOnceRolledUp, ()) {
  TestLedger ledger;
  fill(ledger, draw_zone(), 1000h);
  const WallTime from = draw_time();
  SpendRequest request{.from = Calendar().timestamp(from),
                       .to = Calendar().timestamp(from + std::chrono::seconds(draw(1, 400'000))),
                       .timezone = draw_zone()};
  const Spend total = ledger.report(request).total;
  request.group_by = draw_grouping();
  const SpendReport from_detail = ledger.report(request);
  Spend sum;
  for (const auto& [key, spend] : from_detail.groups) sum.add(spend);
  assert_same(total, sum);

  ledger.maintain(at("2026-04-03"));
  RC_ASSERT(ledger.file.rows("SELECT 1 FROM to_roll_up JOIN runs ON sandbox_id = to_roll_up.id").empty());
  assert_same(from_detail, ledger.report(request));
}

RC_GTEST_PROP(RollUps, KeepEveryGroupWhenDetailIsDeleted, ()) {
  TestLedger ledger;
  const std::string zone = draw_zone();
  fill(ledger, zone, std::chrono::hours(draw(1, 150)));
  const SpendRequest request{.group_by = draw_grouping(), .timezone = zone};
  const SpendReport before = ledger.report(request);
  ledger.maintain(at("2026-04-03"));
  const SpendReport after = ledger.report(request);
  assert_same(before, after);
  RC_ASSERT(after.caveats.empty());
}

class OldDetail : public testing::Test, public TestLedger {
 protected:
  OldDetail() { start_daemon(at("2026-03-01"), {.keep_detail = 48h}); }
};

TEST_F(OldDetail, IsDeletedButNotWhatIsRecentOrLiveAndIdsAreNotReused) {
  record({.start = at("2026-03-01")});
  record({.start = at("2026-03-09"), .busy = 1s});
  record({.start = at("2026-03-01"), .busy = 1s});
  maintain(at("2026-03-10"));
  EXPECT_THAT(file.rows("SELECT DISTINCT sandbox_id FROM intervals"), ElementsAre("1", "2"));
  start_daemon(at("2026-03-20"), {.keep_detail = 48h});
  record({.start = at("2026-03-20"), .busy = 1s});
  maintain(at("2026-03-21"));
  EXPECT_THAT(file.rows("SELECT id FROM sandboxes"), ElementsAre("4"));
  EXPECT_EQ(busy_time(report({}).total), std::chrono::days(9) + 3s);
}

TEST_F(OldDetail, LeavesACutHourWholeAndSaysSo) {
  record({.start = at("2026-03-01T10:40"), .busy = 1s});
  maintain(at("2026-03-10"));
  const SpendReport before = report({.to = "2026-03-01T10:30"});
  EXPECT_EQ(before.total.usage.runs + report({.from = "2026-03-01T10:30"}).total.usage.runs, 1);
  EXPECT_THAT(before.caveats, ElementsAre(testing::HasSubstr("cuts an hour")));
}

TEST_F(OldDetail, TakesWithItOnlyTheLabelsPastTheCap) {
  constexpr int kRuns = kRowsPerLabelAndHour + 50;
  for (int run = 0; run < kRuns; ++run) {
    record({.start = at("2026-03-01"), .busy = 1s, .payer = {.labels = {{"request", std::to_string(run)}}}});
  }
  const SpendRequest request{.group_by = {"label:request"}};
  maintain(at("2026-03-02"));
  EXPECT_EQ(group_of(report(request), {""}).usage.runs, 0);
  EXPECT_THAT(report(request).caveats, IsEmpty());

  maintain(at("2026-03-10"));
  const SpendReport old = report(request);
  EXPECT_EQ(old.total.usage.runs, kRuns);
  EXPECT_EQ(group_of(old, {""}).usage.runs, 50);
  EXPECT_THAT(old.caveats, ElementsAre(testing::HasSubstr("more labels")));
}

TEST(FirstSchema, IsReportedUnchangedAndThenMigratedWhole) {
  TestLedger ledger;
  {
    SQLite::Database database(ledger.file.path(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    migrate(database, ledger_migrations().first(1));
  }
  ledger.file.execute(R"sql(
    INSERT INTO sessions VALUES (1, 0, 3600000000, 2, 1000);
    INSERT INTO sandboxes VALUES (1, 1, 'python', 'local', NULL, 1, 100, 1, 0, 5000000, 'used');
    INSERT INTO intervals VALUES (1, 0, 'busy', 0, 5000000, 0.1, NULL, NULL, '{"team":"red"}');
    INSERT INTO runs VALUES ('a', 1, 'python', 'local', NULL, NULL, '{"team":"red"}', 'ok', 0, 1, 5000000, 0, 5000000, 0.5);
  )sql");
  const auto expect_all_there = [&] {
    const SpendReport report = ledger.report({.group_by = {"label:team"}});
    EXPECT_EQ(group_of(report, {"red"}).usage.runs, 1);
    EXPECT_NEAR(group_of(report, {"red"}).total_usd(), 0.5, 1e-12);
    EXPECT_NEAR(report.total.total_usd(), 2, 1e-12);
  };
  expect_all_there();
  EXPECT_THAT(ledger.file.rows("PRAGMA user_version"), ElementsAre("1"));

  ledger.start_daemon(at("2026-03-01"));
  ledger.maintain(at("2026-03-02"));
  EXPECT_THAT(ledger.file.rows("SELECT id FROM to_roll_up"), IsEmpty());
  expect_all_there();
}

}  // namespace
}  // namespace sandfleet::test
