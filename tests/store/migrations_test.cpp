#include "store/migrations.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <gmock/gmock.h>

#include "os/files.hpp"
#include "store/ledger.hpp"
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
