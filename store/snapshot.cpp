#include "store/snapshot.hpp"

#include <SQLiteCpp/Backup.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "store/ledger_file.hpp"
#include "store/migrations.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

// Reading in WAL mode makes files beside the database, which a backup on a read-only disk does not allow. Such a file
// is opened as immutable.
std::string uri_of(const std::filesystem::path& path) {
  std::string uri = "file:";
  for (const unsigned char byte : path.string()) uri += fmt::format("%{:02X}", byte);
  const bool is_frozen =
      ::access(path.parent_path().c_str(), W_OK) != 0 && !exists(std::filesystem::path(path) += "-wal");
  return is_frozen ? uri + "?immutable=1" : uri;
}

std::unique_ptr<SQLite::Database> open_current_schema(const std::string& path) {
  constexpr const char* kEmptied = "it is empty: restore it from a backup, or run `sandfleet new-ledger`";
  if (!std::filesystem::exists(path))
    throw std::runtime_error("there is none: no daemon has used that data folder, or the file was lost");
  if (is_missing_or_blank(path)) throw std::runtime_error(kEmptied);
  auto database = std::make_unique<SQLite::Database>(
      uri_of(path), SQLite::OPEN_READONLY | SQLite::OPEN_URI | SQLite::OPEN_NOMUTEX, kBusyTimeoutMs);
  database->exec("BEGIN");
  const std::size_t schema = schema_of(*database);
  if (schema == 0) throw std::runtime_error(kEmptied);
  if (schema == ledger_migrations().size()) return database;

  // An older daemon may still need the file, so a temporary copy is migrated.
  auto copy = std::make_unique<SQLite::Database>("", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  SQLite::Backup(*copy, *database).executeStep();
  migrate(*copy, ledger_migrations());
  return copy;
}

[[noreturn]] void fail(const std::string& path, const std::exception& error) {
  throw std::runtime_error(fmt::format("cannot read the ledger {}: {}", path, error.what()));
}

}  // namespace

LedgerSnapshot::LedgerSnapshot(const std::string& path, std::optional<WallTime> live_until) try
    : path_(path),
      database_(open_current_schema(path)),
      installation_id_(database_->execAndGet("SELECT id FROM installation").getString()) {
  SQLite::Statement sessions(*database_, R"sql(
    SELECT started_us, max(started_us, heartbeat_us), host_usd_per_hour, ops_usd_per_month, fees_usd_per_month, time_zone,
           machine, share
    FROM sessions LEFT JOIN session_machines ON session_id = id ORDER BY id)sql");
  for_each_row(sessions, [this](Columns row) {
    sessions_.push_back(
        {{row.time(), row.time()}, row.real(), row.real(), row.real(), row.text(), row.text(), row.real()});
  });
  if (live_until && !sessions_.empty())
    sessions_.back().period.end = std::max(sessions_.back().period.end, *live_until);

  SQLite::Statement adjustments(*database_, R"sql(
    SELECT at_us, entered_us, usd, reason, template, backend, tenant, tool FROM adjustments ORDER BY at_us, id)sql");
  for_each_row(adjustments, [this](Columns row) {
    adjustments_.push_back(
        {row.time(), row.time(), row.real(), row.text(), {row.text(), row.text(), 0, 0, row.text(), row.text()}});
  });
} catch (const std::runtime_error& error) {
  fail(path, error);
}

LedgerSnapshot::LedgerSnapshot(LedgerSnapshot&&) noexcept = default;
LedgerSnapshot::~LedgerSnapshot() = default;

UsageAnswer LedgerSnapshot::usage(const UsageQuery& query) const {
  try {
    return read_usage(*database_, query, sessions_.empty() ? WallTime() : sessions_.back().period.end);
  } catch (const std::runtime_error& error) {
    fail(path_, error);
  }
}

}  // namespace sandfleet
