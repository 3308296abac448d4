// What the meter charges for a lease whose sandbox should have ended while there was no daemon.
#include <gmock/gmock.h>

#include <boost/asio/io_context.hpp>

#include "core/unseen_end.hpp"
#include "scheduler/metering/meter.hpp"
#include "tests/support/ledger_file.hpp"
#include "tests/support/manual_clock.hpp"

namespace sandfleet::test {
namespace {

using namespace std::chrono_literals;

// The last daemon leased a container at a dollar a second, and died at once, two days ago. The container should have
// ended 300 s later.
class OverdueLease : public testing::Test {
 protected:
  static constexpr SandboxId kId = 1;

  OverdueLease() : ledger_(after_the_gap()), queue_(loop_.get_executor(), clock_, ledger_) {}

  Ledger after_the_gap() {
    Ledger({.path = file_.path()}, leased_)
        .write({.sandboxes = {{.id = kId, .backend = "docker", .created = leased_}},
                .intervals = {{kId, 0, SandboxState::busy, leased_, std::nullopt, 1, {"acme"}}},
                .heartbeat = leased_});
    return {{.path = file_.path()}, clock_.wall_time(), {.leases = {{kId, {.longest_gap = 300s}}}}};
  }

  void run_commits() {
    loop_.restart();
    loop_.run();
  }

  [[nodiscard]] TenantSpend::Total spend(TimeUnit unit) const {
    return meter_.tenant_spend().of("acme", unit, clock_.wall_time());
  }

  [[nodiscard]] std::vector<std::string> seconds_charged() const {
    return file_.rows("SELECT sum(duration_us) / 1000000 FROM intervals WHERE tenant = 'acme'");
  }

  [[nodiscard]] std::vector<std::string> session_seconds() const {
    return file_.rows("SELECT (heartbeat_us - started_us) / 1000000 FROM sessions WHERE id = 1");
  }

  asio::io_context loop_;
  ManualClock clock_{[this] { run_commits(); }};
  WallTime leased_ = clock_.wall_time() - 48h;
  LedgerFile file_;
  Ledger ledger_;
  LedgerQueue queue_;
  Meter meter_{clock_, queue_, ledger_};
};

TEST_F(OverdueLease, ThatTurnsOutToRunCountsTowardEachDaysBudgetOnlyWithThatDaysTime) {
  EXPECT_DOUBLE_EQ(meter_.note_adopted(kId), 172'800 - 300);
  clock_.advance(2s);
  meter_.enter(kId, SandboxState::stopping, 0);
  meter_.settle(kId, "deleted", std::nullopt);
  clock_.advance(1s);

  const WallTime ended = leased_ + 48h + 2s;
  EXPECT_THAT(seconds_charged(), testing::ElementsAre("172802"));
  EXPECT_NEAR(spend(TimeUnit::month).usd, 172'802, 1e-6);
  EXPECT_NEAR(spend(TimeUnit::day).usd, to_seconds(ended - spend(TimeUnit::day).period.start), 1e-6);
}

TEST_F(OverdueLease, ThatStillRunsButIsEndedBeforeItsAdoptionIsChargedWhole) {
  clock_.advance(1s);
  meter_.change_state(kId, SandboxState::paused);
  clock_.advance(1s);
  meter_.enter(kId, SandboxState::stopping, 0);
  meter_.settle(kId, "expired", std::nullopt);
  clock_.advance(1s);

  EXPECT_THAT(seconds_charged(), testing::ElementsAre("172802"));
  EXPECT_THAT(session_seconds(), testing::ElementsAre("172800"));
  EXPECT_NEAR(spend(TimeUnit::month).usd, 172'802, 1e-6);
}

TEST_F(OverdueLease, ThatEndedLaterThanItShouldHaveIsChargedUntilThen) {
  clock_.advance(2s);
  meter_.enter(kId, SandboxState::stopping, 0);
  meter_.settle(kId, "lost", leased_ + 1000s);
  clock_.advance(1s);

  EXPECT_THAT(file_.rows("SELECT (ended_us - created_us) / 1000000, end_reason FROM sandboxes"),
              testing::ElementsAre("1000|no_daemon"));
  EXPECT_THAT(seconds_charged(), testing::ElementsAre("1000"));
  EXPECT_THAT(session_seconds(), testing::ElementsAre("1000"));
  EXPECT_NEAR(spend(TimeUnit::month).usd, 1000, 1e-6);
}

TEST_F(OverdueLease, ThatLeftNoTraceIsChargedNothingOfTheGapAndNorIsTheHost) {
  meter_.settle(kId, "lost", kNoTrace);
  clock_.advance(1s);

  EXPECT_THAT(seconds_charged(), testing::ElementsAre("0"));
  EXPECT_THAT(session_seconds(), testing::ElementsAre("0"));
  EXPECT_NEAR(spend(TimeUnit::month).usd, 0, 1e-6);
}

TEST_F(OverdueLease, ThatNoBackendCanAdoptEndsWhenItShouldHave) {
  clock_.advance(2s);
  meter_.settle(kId, "lost", kNoAnswer);
  clock_.advance(1s);

  EXPECT_THAT(file_.rows("SELECT (ended_us - created_us) / 1000000, end_reason FROM sandboxes"),
              testing::ElementsAre("300|no_daemon"));
  EXPECT_THAT(seconds_charged(), testing::ElementsAre("300"));
  EXPECT_NEAR(spend(TimeUnit::month).usd, 300, 1e-6);
  EXPECT_NEAR(spend(TimeUnit::day).usd, 0, 1e-6);
}

}  // namespace
}  // namespace sandfleet::test
