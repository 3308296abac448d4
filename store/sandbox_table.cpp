#include "store/sandbox_table.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "os/files.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

constexpr int kRecordsSchema = 3;

const char* table_of(SandboxTable::Kind kind) {
  constexpr std::array kTables{"sandboxes", "snapshots", "volumes"};
  return kTables.at(static_cast<std::size_t>(kind));
}

SQLite::Database open_records(const std::string& path) {
  std::ignore = open_file(path, O_RDONLY | O_CREAT, 0600);  // SQLite gives its log this file's mode.
  SQLite::Database database(path, SQLite::OPEN_READWRITE, kBusyTimeoutMs);
  const int schema = database.execAndGet("PRAGMA user_version").getInt();
  if (schema > kRecordsSchema) throw std::runtime_error("it is from a later sandfleet: upgrade this one");
  // The log is kept small, so that its space is reused and a full disk does not stop a commit.
  database.exec("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 100");
  if (schema < kRecordsSchema) {
    database.exec(fmt::format(R"sql(
      BEGIN;
      CREATE TABLE IF NOT EXISTS sandboxes (id TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
      CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
      CREATE TABLE IF NOT EXISTS volumes (id TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;
      PRAGMA user_version = {};
      COMMIT)sql",
                              kRecordsSchema));
  }
  database.exec("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
  return database;
}

}  // namespace

struct SandboxTable::Connection {
  explicit Connection(const std::string& path) : database(open_records(path)) {}

  SQLite::Database database;
};

SandboxTable::SandboxTable(const std::string& path) try : connection_(std::make_unique<Connection>(path)) {
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot open {}: {}", path, error.what()));
}

SandboxTable::~SandboxTable() = default;

std::map<std::string, std::string> SandboxTable::read_all(const std::string& path, Kind kind) {
  if (!std::filesystem::exists(path)) return {};
  const SQLite::Database database(path, SQLite::OPEN_READONLY, kBusyTimeoutMs);
  std::map<std::string, std::string> records;
  if (!database.tableExists(table_of(kind))) return records;
  SQLite::Statement all(database, fmt::format("SELECT id, record FROM {}", table_of(kind)));
  for_each_row(all, [&](Columns row) {
    std::string& record = records[row.text()];
    record = row.text();
  });
  return records;
}

void SandboxTable::write(const Changes& changes) {
  SQLite::Transaction transaction(connection_->database);
  for (const auto& [key, record] : changes) {
    const auto& [kind, id] = key;
    SQLite::Statement change(connection_->database, record
                                                        ? fmt::format("REPLACE INTO {} VALUES (?, ?)", table_of(kind))
                                                        : fmt::format("DELETE FROM {} WHERE id = ?", table_of(kind)));
    change.bind(1, id);
    if (record) change.bind(2, record->data(), static_cast<int>(record->size()));
    change.exec();
  }
  transaction.commit();
}

}  // namespace sandfleet
