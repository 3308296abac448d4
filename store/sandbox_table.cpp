#include "store/sandbox_table.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fcntl.h>
#include <fmt/format.h>

#include "os/files.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

constexpr int kRecordsSchema = 1;

SQLite::Database open_records(const std::string& path) {
  std::ignore = open_file(path, O_RDONLY | O_CREAT, 0600);  // SQLite gives its log this file's mode.
  SQLite::Database database(path, SQLite::OPEN_READWRITE, kBusyTimeoutMs);
  const int schema = database.execAndGet("PRAGMA user_version").getInt();
  if (schema > kRecordsSchema) throw std::runtime_error("it is from a later sandfleet: upgrade this one");
  // The log is kept small, so that its space is reused and a full disk does not stop a commit.
  database.exec("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 100");
  if (schema == 0) {
    database.exec(fmt::format(
        "BEGIN; CREATE TABLE sandboxes (id TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT; PRAGMA user_version = {}; "
        "COMMIT",
        kRecordsSchema));
  }
  database.exec("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
  return database;
}

}  // namespace

struct SandboxTable::Connection {
  explicit Connection(const std::string& path) : database(open_records(path)) {}

  SQLite::Database database;
  SQLite::Statement put{database, "REPLACE INTO sandboxes VALUES (?, ?)"};
  SQLite::Statement remove{database, "DELETE FROM sandboxes WHERE id = ?"};
};

SandboxTable::SandboxTable(const std::string& path) try : connection_(std::make_unique<Connection>(path)) {
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot open {}: {}", path, error.what()));
}

SandboxTable::~SandboxTable() = default;

std::map<std::string, std::string> SandboxTable::read_all() const {
  SQLite::Statement all(connection_->database, "SELECT id, record FROM sandboxes");
  std::map<std::string, std::string> records;
  for_each_row(all, [&](Columns row) {
    std::string& record = records[row.text()];
    record = row.text();
  });
  return records;
}

void SandboxTable::write(const Changes& changes) {
  SQLite::Transaction transaction(connection_->database);
  for (const auto& [id, record] : changes) {
    SQLite::Statement& change = with(record ? connection_->put : connection_->remove, id);
    if (record) change.bind(2, record->data(), static_cast<int>(record->size()));
    change.exec();
  }
  transaction.commit();
}

}  // namespace sandfleet
