#include "store/migrations.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <spdlog/spdlog.h>

#include <array>
#include <stdexcept>
#include <string>

#include "store/backup.hpp"

namespace sandfleet {
namespace {

constexpr int kApplicationId = 0x53464c54;  // "SFLT"

// There are few indexes, because each adds a page to every commit, and a run's reply waits for its commit.
constexpr std::string_view kSchema1 = R"sql(
CREATE TABLE installation (
  id TEXT NOT NULL
) STRICT;
INSERT INTO installation VALUES (lower(hex(randomblob(8))));

CREATE TABLE sessions (
  id                INTEGER PRIMARY KEY,
  started_us        INTEGER NOT NULL,
  heartbeat_us      INTEGER NOT NULL,
  host_usd_per_hour REAL NOT NULL,
  capacity_bytes    INTEGER NOT NULL
) STRICT;

CREATE TABLE sandboxes (
  id                   INTEGER PRIMARY KEY,
  session_id           INTEGER NOT NULL REFERENCES sessions,
  template             TEXT NOT NULL,
  backend              TEXT NOT NULL,
  provider_id          TEXT,
  vcpus                REAL NOT NULL,
  memory_bytes         INTEGER NOT NULL,
  billing_increment_us INTEGER NOT NULL,
  created_us           INTEGER NOT NULL,
  ended_us             INTEGER,
  end_reason           TEXT
) STRICT;

CREATE TABLE intervals (
  sandbox_id     INTEGER NOT NULL REFERENCES sandboxes,
  sequence       INTEGER NOT NULL,
  state          TEXT NOT NULL,
  start_us       INTEGER NOT NULL,
  duration_us    INTEGER,
  usd_per_second REAL NOT NULL,
  tenant         TEXT,
  tool           TEXT,
  labels         TEXT,
  PRIMARY KEY (sandbox_id, sequence)
) STRICT, WITHOUT ROWID;
CREATE INDEX open_intervals ON intervals (sandbox_id) WHERE duration_us IS NULL;

CREATE TABLE runs (
  id          TEXT NOT NULL,
  sandbox_id  INTEGER PRIMARY KEY REFERENCES sandboxes,
  template    TEXT NOT NULL,
  backend     TEXT NOT NULL,
  tenant      TEXT,
  tool        TEXT,
  labels      TEXT,
  status      TEXT NOT NULL,
  exit_code   INTEGER,
  warm        INTEGER NOT NULL,
  finished_us INTEGER NOT NULL,
  wait_us     INTEGER NOT NULL,
  run_us      INTEGER NOT NULL,
  cost_usd    REAL NOT NULL
) STRICT;
)sql";

constexpr std::string_view kSchema2 = R"sql(
ALTER TABLE installation ADD highest_deleted_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD ops_usd_per_month REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD fees_usd_per_month REAL NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD time_zone TEXT NOT NULL DEFAULT 'UTC';

CREATE TABLE adjustments (
  id         INTEGER PRIMARY KEY,
  at_us      INTEGER NOT NULL,
  entered_us INTEGER NOT NULL,
  usd        REAL NOT NULL,
  reason     TEXT NOT NULL,
  template   TEXT,
  backend    TEXT,
  tenant     TEXT,
  tool       TEXT
) STRICT;

CREATE TABLE to_roll_up (
  id INTEGER PRIMARY KEY REFERENCES sandboxes
) STRICT;
INSERT INTO to_roll_up SELECT id FROM sandboxes;

CREATE TABLE hours (
  start_us   INTEGER PRIMARY KEY,
  end_us     INTEGER NOT NULL,
  has_detail INTEGER NOT NULL
) STRICT;

CREATE TABLE hour_blocks (
  hour_us INTEGER NOT NULL REFERENCES hours,
  block   INTEGER NOT NULL,
  PRIMARY KEY (hour_us, block)
) STRICT, WITHOUT ROWID;

CREATE TABLE hour_labels (
  hour_us   INTEGER NOT NULL REFERENCES hours,
  view      TEXT NOT NULL,
  row_count INTEGER NOT NULL,
  is_whole  INTEGER NOT NULL,
  PRIMARY KEY (hour_us, view)
) STRICT, WITHOUT ROWID;

CREATE TABLE rollups (
  hour_us           INTEGER NOT NULL REFERENCES hours,
  view              TEXT NOT NULL,
  template          TEXT NOT NULL,
  backend           TEXT NOT NULL,
  vcpus             REAL NOT NULL,
  memory_bytes      INTEGER NOT NULL,
  tenant            TEXT NOT NULL,
  tool              TEXT NOT NULL,
  label_value       TEXT NOT NULL,
  runs              INTEGER NOT NULL,
  warm_runs         INTEGER NOT NULL,
  starting_us       INTEGER NOT NULL,
  starting_usd      REAL NOT NULL,
  idle_us           INTEGER NOT NULL,
  idle_usd          REAL NOT NULL,
  busy_us           INTEGER NOT NULL,
  busy_usd          REAL NOT NULL,
  paused_us         INTEGER NOT NULL,
  paused_usd        REAL NOT NULL,
  stopping_us       INTEGER NOT NULL,
  stopping_usd      REAL NOT NULL,
  wait_histogram    BLOB NOT NULL,
  run_histogram     BLOB NOT NULL,
  latency_histogram BLOB NOT NULL,
  PRIMARY KEY (hour_us, view, template, backend, vcpus, memory_bytes, tenant, tool, label_value)
) STRICT, WITHOUT ROWID;
)sql";

constexpr std::string_view kSchema3 = R"sql(
ALTER TABLE sandboxes ADD expires_us INTEGER;
ALTER TABLE runs ADD placement TEXT NOT NULL DEFAULT 'pinned';

CREATE TABLE run_keys (
  key_hash     TEXT PRIMARY KEY,
  request_hash TEXT NOT NULL,
  run_id       TEXT NOT NULL,
  status       TEXT,
  at_us        INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX run_keys_by_age ON run_keys (at_us);
)sql";

constexpr std::string_view kSchema4 = R"sql(
CREATE TABLE api_keys (
  id          TEXT PRIMARY KEY,
  secret_hash TEXT NOT NULL,
  tenant      TEXT NOT NULL,
  role        TEXT NOT NULL,
  name        TEXT NOT NULL,
  created_us  INTEGER NOT NULL,
  revoked_us  INTEGER
) STRICT;

CREATE TABLE audit (
  id             INTEGER PRIMARY KEY AUTOINCREMENT,
  at_us          INTEGER NOT NULL,
  tenant         TEXT NOT NULL,
  key_id         TEXT,
  tool           TEXT,
  route          TEXT NOT NULL,
  outcome        TEXT NOT NULL,
  duration_us    INTEGER NOT NULL,
  argument_bytes INTEGER NOT NULL,
  result_bytes   INTEGER NOT NULL,
  run_id         TEXT,
  destination    TEXT
) STRICT;

CREATE INDEX runs_by_id ON runs (id);
)sql";

constexpr std::string_view kSchema5 = R"sql(
CREATE TABLE IF NOT EXISTS session_machines (
  session_id INTEGER PRIMARY KEY REFERENCES sessions,
  machine    TEXT NOT NULL,
  share      REAL NOT NULL
) STRICT;
)sql";

constexpr std::string_view kSchema6 = R"sql(
CREATE TABLE IF NOT EXISTS unconfirmed_leases (
  sandbox_id      INTEGER PRIMARY KEY,
  last_seen_us    INTEGER NOT NULL,
  presumed_end_us INTEGER
) STRICT;
)sql";

constexpr std::array kMigrations{kSchema1, kSchema2, kSchema3, kSchema4, kSchema5, kSchema6};

}  // namespace

std::span<const std::string_view> ledger_migrations() { return kMigrations; }

std::size_t schema_of(SQLite::Database& database, std::span<const std::string_view> scripts) {
  const bool is_empty = database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0;
  if (!is_empty && database.execAndGet("PRAGMA application_id").getInt() != kApplicationId) {
    throw std::runtime_error("it is not a sandfleet ledger");
  }
  const std::size_t version = database.execAndGet("PRAGMA user_version").getUInt();
  if (version > scripts.size()) {
    throw std::runtime_error(
        fmt::format("it has schema {}, and this sandfleet knows only up to {}: upgrade it", version, scripts.size()));
  }
  return version;
}

void migrate(SQLite::Database& database, std::span<const std::string_view> scripts) {
  for (std::size_t from = schema_of(database, scripts); from < scripts.size(); ++from) {
    SQLite::Transaction transaction(database);
    database.exec(std::string(scripts[from]));
    database.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, from + 1));
    transaction.commit();
  }
}

void back_up_and_migrate(SQLite::Database& database) {
  if (const std::size_t schema = schema_of(database); schema > 0 && schema < kMigrations.size()) {
    const std::string copy = fmt::format("{}.schema-{}", database.getFilename(), schema);
    spdlog::info("copying the ledger to {}, and then migrating it to schema {}", copy, kMigrations.size());
    copy_ledger(database.getFilename(), copy);
  }
  migrate(database, kMigrations);
}

}  // namespace sandfleet
