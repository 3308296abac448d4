#include "store/run_keys.hpp"

#include "store/sql.hpp"

namespace sandfleet {

struct RunKeyReader::Connection {
  explicit Connection(const std::string& path) : database(path, SQLite::OPEN_READONLY, kBusyTimeoutMs) {}

  SQLite::Database database;
  SQLite::Statement find{database, "SELECT request_hash, run_id, status FROM run_keys WHERE key_hash = ?"};
};

RunKeyReader::RunKeyReader(const std::string& ledger_path) : connection_(std::make_unique<Connection>(ledger_path)) {}

RunKeyReader::~RunKeyReader() = default;

std::optional<KeyedRun> RunKeyReader::find(const std::string& key_hash) {
  std::optional<KeyedRun> run;
  for_each_row(with(connection_->find, key_hash), [&](Columns row) { run = {row.text(), row.text(), row.text()}; });
  return run;
}

}  // namespace sandfleet
