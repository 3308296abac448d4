#include "store/migrations.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <gmock/gmock.h>

#include "os/files.hpp"
#include "store/api_keys.hpp"
#include "store/ledger.hpp"
#include "store/snapshot.hpp"
#include "tests/support/ledger_file.hpp"

namespace sandfleet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Migrate : public testing::Test {
 protected:
  void run(const std::vector<std::string_view>& scripts) const {
    SQLite::Database database(file_.path(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    migrate(database, scripts);
  }

  void expect_refused_untouched(const char* cause) const {
    const std::string before = read_file(file_.path());
    const auto open = [this] { const Ledger ledger({.path = file_.path()}, WallTime()); };
    EXPECT_THAT(open, testing::ThrowsMessage<std::runtime_error>(AllOf(HasSubstr(file_.path()), HasSubstr(cause))));
    EXPECT_TRUE(read_file(file_.path()) == before);
  }

  LedgerFile file_;
};

TEST_F(Migrate, RunsEachScriptOnce) {
  std::vector<std::string_view> scripts{"CREATE TABLE t (n)", "INSERT INTO t VALUES (1)"};
  run(scripts);
  scripts.emplace_back("INSERT INTO t VALUES (2)");
  run(scripts);
  run(scripts);
  EXPECT_THAT(file_.rows("SELECT n FROM t"), ElementsAre("1", "2"));
  EXPECT_THAT(file_.rows("PRAGMA user_version"), ElementsAre("3"));
}

TEST_F(Migrate, RollsBackAScriptThatFails) {
  EXPECT_THROW(run({"CREATE TABLE t (n)", "INSERT INTO t VALUES (1); INSERT INTO missing VALUES (1)"}),
               SQLite::Exception);
  EXPECT_THAT(file_.rows("PRAGMA user_version"), ElementsAre("1"));
  run({"CREATE TABLE t (n)", "INSERT INTO t VALUES (2)"});
  EXPECT_THAT(file_.rows("SELECT n FROM t"), ElementsAre("2"));
}

TEST_F(Migrate, KeepsTheRowsOfALedgerFromBeforeTheClouds) {
  run({ledger_migrations()[0], ledger_migrations()[1]});
  file_.execute(R"sql(
    INSERT INTO sessions (started_us, heartbeat_us, host_usd_per_hour, capacity_bytes) VALUES (0, 50, 1, 1);
    INSERT INTO sandboxes VALUES (1, 1, 'python', 'local', NULL, 1, 1, 1, 10, NULL, NULL);
    INSERT INTO intervals VALUES (1, 0, 'busy', 10, NULL, 2, 'admin', NULL, NULL);
    INSERT INTO runs VALUES ('run_1', 1, 'python', 'local', 'admin', NULL, NULL, 'ok', 0, 1, 20, 1, 9, 0.5))sql");
  const Ledger ledger({.path = file_.path()}, WallTime(Duration(100)));
  EXPECT_TRUE(ledger.opening_balance().left_running.empty());
  EXPECT_THAT(file_.rows("SELECT id, cost_usd, placement FROM runs"), ElementsAre("run_1|0.5|pinned"));
  EXPECT_THAT(file_.rows("SELECT ended_us, expires_us, duration_us FROM sandboxes, intervals"),
              ElementsAre("50|null|40"));
}

TEST_F(Migrate, KeepsTheSessionsAndKeysOfALedgerFromBeforeMachinesWereRecorded) {
  run({ledger_migrations().begin(), ledger_migrations().begin() + 4});
  file_.execute(R"sql(
    PRAGMA journal_mode = WAL;
    INSERT INTO sessions VALUES (1, 0, 50, 2, 1, 0, 0, 'UTC');
    INSERT INTO api_keys VALUES ('key_1', 'hash', 'acme', 'run', '', 1, NULL))sql");
  const Ledger ledger({.path = file_.path(), .machine = "here"}, WallTime(Duration(100)));
  const LedgerSnapshot snapshot(file_.path(), std::nullopt);
  ASSERT_EQ(snapshot.sessions().size(), 2U);
  EXPECT_EQ(snapshot.sessions()[0].host_usd_per_hour, 2);
  EXPECT_EQ(snapshot.sessions()[0].machine, "");
  EXPECT_EQ(snapshot.sessions()[1].machine, "here");
  EXPECT_EQ(read_keys(file_.path()).at(0).caller.tenant, "acme");
}

TEST_F(Migrate, RefusesALaterSchema) {
  std::vector<std::string_view> scripts(ledger_migrations().begin(), ledger_migrations().end());
  scripts.emplace_back("CREATE TABLE from_the_future (n)");
  run(scripts);
  expect_refused_untouched("upgrade");
}

TEST_F(Migrate, RefusesAnotherProgramsDatabase) {
  file_.execute("CREATE TABLE recipes (name)");
  expect_refused_untouched("not a sandfleet ledger");
}

TEST_F(Migrate, RefusesWhatIsNotADatabase) {
  write_file(file_.path(), std::string(5000, 'x'));
  expect_refused_untouched("not a database");
}

}  // namespace
}  // namespace sandfleet::test
