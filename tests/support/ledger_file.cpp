#include "tests/support/ledger_file.hpp"

#include <SQLiteCpp/SQLiteCpp.h>

namespace sandfleet::test {

constexpr int kPatienceMs = 10'000;  // A ledger's own thread may be rolling up.

std::vector<std::string> LedgerFile::rows(const std::string& query) const {
  const SQLite::Database database(path(), SQLite::OPEN_READONLY, kPatienceMs);
  SQLite::Statement statement(database, query);
  std::vector<std::string> found;
  while (statement.executeStep()) {
    std::string& row = found.emplace_back();
    for (int column = 0; column < statement.getColumnCount(); ++column) {
      row.append(column == 0 ? "" : "|").append(statement.getColumn(column).getText("null"));
    }
  }
  return found;
}

void LedgerFile::execute(const std::string& statements) const {
  SQLite::Database(path(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, kPatienceMs).exec(statements);
}

void LedgerFile::break_writes() const {
  const std::string fail = std::string(" BEGIN SELECT raise(FAIL, '") + kFault + "'); END";
  execute("CREATE TRIGGER no_intervals BEFORE INSERT ON intervals" + fail);
  execute("CREATE TRIGGER no_runs BEFORE INSERT ON runs" + fail);
  execute("CREATE TRIGGER no_heartbeats BEFORE UPDATE ON sessions" + fail);
}

void LedgerFile::repair() const {
  execute("DROP TRIGGER IF EXISTS no_intervals; DROP TRIGGER IF EXISTS no_runs; DROP TRIGGER IF EXISTS no_heartbeats");
}

}  // namespace sandfleet::test
