#include "store/recovery.hpp"

#include <gmock/gmock.h>

#include "store/ledger.hpp"
#include "tests/support/ledger_file.hpp"
#include "tests/support/property.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

WallTime second(int number) { return WallTime(std::chrono::seconds(number)); }

// Each sandbox costs a dollar a second. The first daemon starts at second 0.
class Recovery : public testing::Test {
 protected:
  Recovery() { restart(0, {}); }

  // Closing a Ledger writes nothing, so to the file this is the same as a kill.
  const OpeningBalance& restart(int at, const Survivors& survivors) {
    return ledger_.emplace(LedgerSettings{.path = file_.path()}, second(at), survivors).opening_balance();
  }

  void lease(SandboxId id, int at, SandboxState state = SandboxState::busy, const std::string& backend = "local") {
    const Attribution payer{state == SandboxState::idle ? "" : "acme", "search", {{"job", "42"}}};
    ledger_->write({.sandboxes = {{.id = id, .backend = backend, .created = second(at)}},
                    .intervals = {{id, 0, state, second(at), std::nullopt, 1, payer}},
                    .heartbeat = second(at)});
  }

  void beat(int at) { ledger_->write({.heartbeat = second(at)}); }

  [[nodiscard]] std::vector<std::string> intervals() const {
    return file_.rows(
        "SELECT sandbox_id, state, start_us / 1000000, duration_us / 1000000 FROM intervals ORDER BY 1, sequence");
  }
  [[nodiscard]] std::vector<std::string> ends() const {
    return file_.rows("SELECT id, ended_us / 1000000, end_reason FROM sandboxes WHERE ended_us IS NOT NULL");
  }
  [[nodiscard]] std::vector<std::string> sessions() const {
    return file_.rows("SELECT started_us / 1000000, heartbeat_us / 1000000 FROM sessions ORDER BY id");
  }

  LedgerFile file_;
  std::optional<Ledger> ledger_;
};

TEST_F(Recovery, CountsTheGapOnceAndGoesOnWithTheSameLease) {
  lease(1, 10, SandboxState::paused);
  beat(20);
  restart(50, {.leases = {{1, {}}}});
  const OpeningBalance& balance = restart(70, {.leases = {{1, {}}}});
  EXPECT_THAT(intervals(), ElementsAre("1|paused|10|40", "1|paused|50|20", "1|paused|70|null"));
  EXPECT_THAT(sessions(), ElementsAre("0|50", "50|70", "70|70"));
  EXPECT_THAT(ends(), IsEmpty());

  const auto& [row, earlier_usd, last_seen, presumed_end] = balance.kept.at(1);
  EXPECT_EQ(last_seen, second(20));
  EXPECT_FALSE(presumed_end);
  EXPECT_EQ(row.sequence, 2);
  EXPECT_EQ(row.state, SandboxState::paused);
  EXPECT_EQ(row.start, second(70));
  EXPECT_EQ(row.payer.tool, "search");
  EXPECT_EQ(row.payer.labels.at("job"), "42");
  EXPECT_DOUBLE_EQ(earlier_usd, 60);
  EXPECT_DOUBLE_EQ(balance.tenants_today.at("acme"), 60);
}

TEST_F(Recovery, EndsEachOtherSandboxWhenItIsKnownToHaveEnded) {
  for (SandboxId id = 1; id <= 6; ++id) lease(id, 10);
  beat(20);
  const Survivors::Lease gone{.may_be_running = false};
  const OpeningBalance& balance =
      restart(100, {.leases = {{1, gone}, {2, gone}},
                    .ends = {{1, second(40)}, {4, second(21)}, {5, second(15)}, {6, second(999)}}});
  EXPECT_THAT(ends(), ElementsAre("1|40|no_daemon", "2|20|no_daemon", "3|20|daemon_killed", "4|21|daemon_killed",
                                  "5|20|daemon_killed", "6|100|daemon_killed"));
  EXPECT_THAT(balance.kept, IsEmpty());
  EXPECT_EQ(balance.ended_leases.at(1).at, second(40));
  EXPECT_DOUBLE_EQ(balance.ended_leases.at(1).usd, 30);
}

TEST_F(Recovery, CountsAnOverdueSandboxOnlyUntilItShouldHaveEnded) {
  lease(1, 10, SandboxState::busy, "docker");
  lease(2, 10, SandboxState::busy, "e2b");
  ledger_->write({.cloud_sandboxes = {{2, "i", 1, 1, Duration(1), second(10), second(200)}}});
  beat(20);
  const Survivors::Lease impatient{.longest_gap = std::chrono::seconds(30)};
  const OpeningBalance& balance = restart(100, {.leases = {{1, impatient}, {2, impatient}}});
  EXPECT_THAT(intervals(), ElementsAre("1|busy|10|40", "1|busy|100|null", "2|busy|10|10", "2|stopping|20|null"));
  EXPECT_THAT(sessions(), ElementsAre("0|20", "100|100"));
  EXPECT_EQ(balance.kept.at(1).presumed_end, second(50));
  EXPECT_DOUBLE_EQ(balance.tenants_today.at("acme"), 50);
}

TEST_F(Recovery, CountsTheGapFromTheLastDaemonToWhichTheSandboxAnswered) {
  lease(1, 10, SandboxState::busy, "docker");
  beat(20);
  const Survivors survivors{.leases = {{1, {.longest_gap = std::chrono::seconds(30)}}}};
  restart(100, survivors);
  beat(101);
  const Survivors paused_meanwhile{.leases = {{1, {}}}};
  EXPECT_EQ(restart(110, paused_meanwhile).kept.at(1).presumed_end, second(50));
  EXPECT_THAT(intervals(), ElementsAre("1|busy|10|40", "1|busy|50|0", "1|busy|110|null"));

  ledger_->write(
      {.confirmed_leases = {{1, 2, {second(20), second(110)}, std::chrono::seconds(60)}}, .heartbeat = second(111)});
  EXPECT_THAT(intervals(), ElementsAre("1|busy|10|40", "1|busy|50|60", "1|busy|110|null"));
  EXPECT_THAT(sessions(), ElementsAre("0|100", "100|110", "110|111"));
  EXPECT_EQ(restart(120, survivors).kept.at(1).last_seen, second(111));
}

TEST_F(Recovery, HasASessionBehindAContainerThatADaemonDiedEnding) {
  lease(1, 10, SandboxState::paused, "docker");
  beat(20);
  restart(100, {.leases = {{1, {}}}});
  beat(101);
  restart(110, {});
  EXPECT_THAT(intervals(), ElementsAre("1|paused|10|90", "1|paused|100|1"));
  EXPECT_THAT(sessions(), ElementsAre("0|100", "100|101", "110|110"));
}

TEST_F(Recovery, TellsOfAnEndedLeaseAgainIfItsRecordWasNotUpdated) {
  lease(1, 10);
  restart(100, {.leases = {{1, {.may_be_running = false}}}, .ends = {{1, second(40)}}});
  const OpeningBalance& balance = restart(200, {.leases = {{1, {}}}, .ends = {{1, second(40)}}});
  EXPECT_THAT(intervals(), ElementsAre("1|busy|10|30"));
  EXPECT_THAT(balance.kept, IsEmpty());
  EXPECT_DOUBLE_EQ(balance.ended_leases.at(1).usd, 30);
}

TEST_F(Recovery, GoesOnWithNoLeaseThatTheLedgerLacks) {
  lease(1, 10, SandboxState::idle);
  const OpeningBalance& balance = restart(50, {.leases = {{1, {}}, {2, {}}}});
  EXPECT_THAT(balance.kept, IsEmpty());
  EXPECT_THAT(balance.ended_leases, IsEmpty());
  EXPECT_THAT(intervals(), ElementsAre("1|idle|10|0"));
}

TEST_F(Recovery, ExtendsTheSessionOnlyForWhatRanOnTheHost) {
  lease(1, 10);
  lease(2, 10, SandboxState::busy, "kubernetes");
  beat(20);
  restart(100, {.leases = {{2, {}}}, .ends = {{1, second(40)}}});
  EXPECT_THAT(sessions(), ElementsAre("0|40", "100|100"));
}

TEST_F(Recovery, GoesOnWithACloudSandboxOnlyBeforeItsExpiry) {
  for (const SandboxId id : {1, 2}) {
    lease(id, 10, SandboxState::busy, "e2b");
    ledger_->write({.cloud_sandboxes = {{id, "i", 1, 1, Duration(1), second(10), second(id == 1 ? 60 : 40)}}});
  }
  beat(20);
  const OpeningBalance& balance = restart(50, {.leases = {{1, {}}, {2, {}}}});
  EXPECT_THAT(intervals(), ElementsAre("1|busy|10|40", "1|busy|50|null", "2|busy|10|10", "2|stopping|20|null"));
  EXPECT_EQ(balance.left_running.size(), 2);
  EXPECT_DOUBLE_EQ(balance.usd_today, 50);
}

TEST_F(Recovery, CountsNoTimeBackwardsIfTheDateWasSetBack) {
  lease(1, 100);
  restart(50, {.leases = {{1, {}}}});
  EXPECT_THAT(intervals(), ElementsAre("1|busy|100|0", "1|busy|100|null"));
}

// Reports price the host by its sessions, so time outside them would be use of a host that cost nothing.
RC_GTEST_FIXTURE_PROP(Recovery, CountsEachSecondOnceAndWithinExactlyOneSession, ()) {
  std::map<SandboxId, int> starts;
  std::map<SandboxId, std::string> lives;
  Survivors survivors;
  int now = 0;
  for (int left = draw(1, 2); left >= 0; --left) {
    for (int count = draw(0, 2); count > 0; --count) {
      const SandboxId id = std::ssize(starts) + 1;
      lease(id, starts[id] = now += draw(0, 9));
      survivors.leases[id] = {};
    }
    beat(now += draw(0, 9));
    const int gap = draw(0, 50);
    for (auto& [id, each] : survivors.leases) {
      if (!each.may_be_running || (left > 0 && draw(0, 2) > 0)) continue;
      const int end = now + draw(0, gap);
      each.may_be_running = false;
      survivors.ends[id] = second(end);
      lives[id] = std::to_string(end - starts[id]);
    }
    restart(now += gap, survivors);
  }
  std::vector<std::string> expected;
  expected.reserve(lives.size());
  for (const auto& [id, life] : lives) expected.push_back(life);
  RC_ASSERT(file_.rows("SELECT sum(duration_us) / 1000000 FROM intervals GROUP BY sandbox_id") == expected);
  RC_ASSERT(file_
                .rows(R"sql(
    SELECT * FROM intervals WHERE duration_us IS NOT
      (SELECT sum(max(0, min(start_us + duration_us, heartbeat_us) - max(start_us, started_us))) FROM sessions))sql")
                .empty());
}

}  // namespace
}  // namespace sandfleet::test
