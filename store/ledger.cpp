#include "store/ledger.hpp"

#include <spdlog/spdlog.h>
#include <sqlite3.h>

#include <nlohmann/json.hpp>

#include "store/migrations.hpp"
#include "store/retention.hpp"
#include "store/rollup.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

constexpr int kCheckpointPages = 4000;
constexpr Duration kUpkeepEvery = std::chrono::seconds(10);

enum class Upkeep : std::uint8_t { none, roll_up, delete_detail };

std::string labels_json(const Attribution& payer) {
  return payer.labels.empty() ? std::string() : nlohmann::json(payer.labels).dump();
}

SQLite::Database open_for_writing(const LedgerSettings& settings) {
  SQLite::Database database(settings.path, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE | SQLite::OPEN_NOMUTEX,
                            kBusyTimeoutMs);
  migrate(database, ledger_migrations());
  database.exec("PRAGMA journal_mode = WAL");
  database.exec(settings.sync_every_commit ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
  return database;
}

// A daemon's sandboxes end with it, and it was last known alive at its last heartbeat.
void close_abandoned_sandboxes(SQLite::Database& database) {
  database.exec(R"sql(
    UPDATE sandboxes SET ended_us = max(sessions.heartbeat_us, open.start_us), end_reason = 'daemon_killed'
    FROM sessions, intervals AS open INDEXED BY open_intervals
    WHERE open.duration_us IS NULL AND open.sandbox_id = sandboxes.id AND sessions.id = sandboxes.session_id;

    UPDATE intervals INDEXED BY open_intervals
    SET duration_us = (SELECT ended_us FROM sandboxes WHERE id = sandbox_id) - start_us
    WHERE duration_us IS NULL;
  )sql");
}

}  // namespace

struct Ledger::Connection {
  Connection(const LedgerSettings& settings, WallTime now)
      : database(open_for_writing(settings)),
        rollup(database, settings.calendar),
        keep_detail(settings.keep_detail),
        heartbeat(now),
        last_upkeep(now) {
    // Setting this hook also turns SQLite's own checkpoints off.
    sqlite3_wal_hook(
        database.getHandle(),
        [](void* pages_out, sqlite3*, const char*, int pages) {
          *static_cast<int*>(pages_out) = pages;
          return SQLITE_OK;
        },
        &wal_pages);

    SQLite::Transaction transaction(database);
    close_abandoned_sandboxes(database);
    SQLite::Statement add_session(database, R"sql(
      INSERT INTO sessions (started_us, heartbeat_us, host_usd_per_hour, capacity_bytes, ops_usd_per_month,
                            fees_usd_per_month, time_zone)
      VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6))sql");
    execute(add_session, micros(now), settings.host_usd_per_hour, settings.capacity_bytes, settings.ops_usd_per_month,
            settings.fees_usd_per_month, settings.calendar.zone());
    session = database.getLastInsertRowid();
    first_free_id = database
                        .execAndGet(R"sql(
      SELECT max(highest_deleted_id, coalesce((SELECT max(id) FROM sandboxes), 0)) + 1 FROM installation)sql")
                        .getInt64();
    transaction.commit();
  }

  void write(const LedgerBatch& batch) {
    for (const SandboxRow& row : batch.sandboxes) {
      execute(add_sandbox, row.id, session, row.template_name, row.backend, row.vcpus, row.memory_bytes,
              row.billing_increment.count(), micros(row.created));
      execute(add_to_roll_up, row.id);
    }
    for (const IntervalRow& row : batch.intervals) {
      execute(put_interval, row.sandbox, row.sequence, name_of(row.state), micros(row.start),
              row.duration.value_or(Duration(-1)).count(), row.usd_per_second, row.payer.tenant, row.payer.tool,
              labels_json(row.payer));
    }
    for (const SandboxEnd& row : batch.ends) execute(end_sandbox, row.id, micros(row.ended), row.reason);
    for (const RunRow& row : batch.runs) {
      execute(add_run, row.id, row.sandbox, row.template_name, row.backend, row.payer.tenant, row.payer.tool,
              labels_json(row.payer), std::string(name_of(row.status)), row.exit_code.value_or(-1), int{row.warm},
              micros(row.finished), row.wait.count(), row.run.count(), row.cost_usd);
    }
    if (batch.heartbeat) execute(beat, session, micros(*batch.heartbeat));
    heartbeat = batch.heartbeat.value_or(heartbeat);
  }

  template <typename Work>
  void in_transaction(Work work) {
    try {
      execute(begin);
      work();
      execute(commit);
    } catch (...) {
      begin.tryReset();
      commit.tryReset();
      database.tryExec("ROLLBACK");  // Fails if SQLite has rolled back by itself.
      throw;
    }
  }

  SQLite::Database database;
  Rollup rollup;
  Retention retention{database};
  Duration keep_detail;
  WallTime heartbeat;
  WallTime last_upkeep;
  Upkeep next_upkeep = Upkeep::none;
  std::int64_t session = 0;
  SandboxId first_free_id = 0;
  int wal_pages = 0;

  SQLite::Statement begin{database, "BEGIN IMMEDIATE"};
  SQLite::Statement commit{database, "COMMIT"};
  SQLite::Statement add_sandbox{database, R"sql(
    INSERT INTO sandboxes (id, session_id, template, backend, vcpus, memory_bytes, billing_increment_us, created_us)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?))sql"};
  SQLite::Statement add_to_roll_up{database, "INSERT INTO to_roll_up (id) VALUES (?)"};
  SQLite::Statement put_interval{database, R"sql(
    INSERT INTO intervals (sandbox_id, sequence, state, start_us, duration_us, usd_per_second, tenant, tool, labels)
    VALUES (?, ?, ?, ?, nullif(?, -1), ?, nullif(?, ''), nullif(?, ''), nullif(?, ''))
    ON CONFLICT DO UPDATE SET duration_us = excluded.duration_us)sql"};
  SQLite::Statement end_sandbox{database, "UPDATE sandboxes SET ended_us = ?2, end_reason = ?3 WHERE id = ?1"};
  SQLite::Statement add_run{database, R"sql(
    INSERT INTO runs (id, sandbox_id, template, backend, tenant, tool, labels, status, exit_code, warm, finished_us,
                      wait_us, run_us, cost_usd)
    VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''), nullif(?, ''), ?, nullif(?, -1), ?, ?, ?, ?, ?))sql"};
  SQLite::Statement beat{database, "UPDATE sessions SET heartbeat_us = ?2 WHERE id = ?1"};
};

Ledger::Ledger(const LedgerSettings& settings, WallTime now) {
  try {
    connection_ = std::make_unique<Connection>(settings, now);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot open the ledger {}: {}", settings.path, error.what()));
  }
}

Ledger::~Ledger() = default;

SandboxId Ledger::first_free_sandbox_id() const { return connection_->first_free_id; }

void Ledger::write(const LedgerBatch& batch) {
  connection_->in_transaction([&] { connection_->write(batch); });
}

bool Ledger::tidy(const std::function<bool()>& should_yield) {
  Connection& ledger = *connection_;
  if (ledger.next_upkeep == Upkeep::none) {
    if (std::chrono::abs(ledger.heartbeat - ledger.last_upkeep) < kUpkeepEvery) return false;
    ledger.last_upkeep = ledger.heartbeat;
    ledger.next_upkeep = Upkeep::roll_up;
  }
  try {
    ledger.in_transaction([&] {
      if (ledger.next_upkeep == Upkeep::roll_up) {
        if (!ledger.rollup.step(should_yield)) ledger.next_upkeep = Upkeep::delete_detail;
      } else if (!ledger.retention.step(ledger.heartbeat - ledger.keep_detail)) {
        ledger.next_upkeep = Upkeep::none;
      }
    });
  } catch (const std::exception& error) {
    // Nothing is lost: reports count from the detail rows until a later pass succeeds.
    spdlog::warn("cannot roll up the ledger or delete its old detail: {}", error.what());
    ledger.next_upkeep = Upkeep::none;
  }
  return ledger.next_upkeep != Upkeep::none;
}

void Ledger::checkpoint_if_due() {
  if (connection_->wal_pages < kCheckpointPages) return;
  connection_->wal_pages = 0;
  // A failure loses nothing: the pages stay in the log, and the next commit makes this due again.
  connection_->database.tryExec("PRAGMA wal_checkpoint(PASSIVE)");
}

}  // namespace sandfleet
