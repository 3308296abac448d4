#include "store/ledger.hpp"

#include <spdlog/spdlog.h>
#include <sqlite3.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "store/migrations.hpp"
#include "store/recovery.hpp"
#include "store/retention.hpp"
#include "store/rollup.hpp"
#include "store/run_keys.hpp"
#include "store/sql.hpp"
#include "store/write_lock.hpp"

namespace sandfleet {
namespace {

constexpr int kCheckpointPages = 4000;
constexpr Duration kMaintenanceEvery = std::chrono::seconds(10);

// The stages of one pass of maintenance, in order.
enum class MaintenanceStage : std::uint8_t { roll_up, delete_detail, forget_audit, forget_keys, none };

std::string labels_json(const Attribution& payer) {
  return payer.labels.empty() ? std::string() : nlohmann::json(payer.labels).dump();
}

SQLite::Database open_for_writing(const LedgerSettings& settings) {
  SQLite::Database database(settings.path, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE | SQLite::OPEN_NOMUTEX,
                            kBusyTimeoutMs);
  back_up_and_migrate(database);
  database.exec("PRAGMA journal_mode = WAL");
  return database;
}

}  // namespace

struct Ledger::Connection {
  // The caller holds the write lock.
  Connection(const LedgerSettings& settings, WallTime now, const Survivors& survivors)
      : writing(settings.path, std::chrono::milliseconds(kBusyTimeoutMs)),
        database(open_for_writing(settings)),
        rollup(database, settings.calendar),
        keep_detail(settings.keep_detail),
        syncs_every_commit(settings.sync_every_commit),
        heartbeat(now),
        last_maintenance(now) {
    // Setting this hook also turns SQLite's own checkpoints off.
    sqlite3_wal_hook(
        database.getHandle(),
        [](void* pages_out, sqlite3*, const char*, int pages) {
          *static_cast<int*>(pages_out) = pages;
          return SQLITE_OK;
        },
        &wal_pages);

    SQLite::Transaction transaction(database);
    balance.backends_in_use = backends_in_use(database);
    balance.kept = continue_leases(database, survivors, now);
    balance.left_running = recover_sandboxes(database, survivors, balance.kept, now);
    for (const auto& [id, lease] : survivors.leases) {
      const std::optional<EndedLease> paid = paid_so_far(database, id);
      if (paid && balance.kept.contains(id)) balance.kept[id].earlier_usd = paid->usd;
      if (paid && !balance.kept.contains(id)) balance.ended_leases[id] = *paid;
    }
    balance.usd_today = cloud_usd_since(database, settings.calendar.period_of(now, TimeUnit::day).start);
    balance.usd_this_month = cloud_usd_since(database, settings.calendar.period_of(now, TimeUnit::month).start);
    balance.tenants_today = tenants_usd_since(database, settings.calendar.period_of(now, TimeUnit::day).start);
    balance.tenants_this_month = tenants_usd_since(database, settings.calendar.period_of(now, TimeUnit::month).start);
    SQLite::Statement add_session(database, R"sql(
      INSERT INTO sessions (started_us, heartbeat_us, host_usd_per_hour, capacity_bytes, ops_usd_per_month,
                            fees_usd_per_month, time_zone)
      VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6))sql");
    execute(add_session, micros(now), settings.host_usd_per_hour, settings.capacity_bytes, settings.ops_usd_per_month,
            settings.fees_usd_per_month, settings.calendar.zone());
    session = database.getLastInsertRowid();
    SQLite::Statement add_machine(database, "INSERT INTO session_machines VALUES (?, ?, ?)");
    execute(add_machine, session, settings.machine, settings.machine_share);
    first_free_id = database
                        .execAndGet(R"sql(
      SELECT max(highest_deleted_id, coalesce((SELECT max(id) FROM sandboxes), 0)) + 1 FROM installation)sql")
                        .getInt64();
    transaction.commit();
    // Ask SQLite for the log's name, because the log is beside the real file if the ledger's path is a link.
    syncer.emplace(sqlite3_filename_wal(sqlite3_db_filename(database.getHandle(), "main")));
  }

  void write(const LedgerBatch& batch) {
    for (const SandboxRow& row : batch.sandboxes) {
      execute(add_sandbox, row.id, session, row.template_name, row.backend, row.vcpus, row.memory_bytes,
              row.billing_increment.count(), micros(row.created));
      execute(add_to_roll_up, row.id);
    }
    for (const CloudSandboxRow& row : batch.cloud_sandboxes) {
      execute(put_cloud_sandbox, row.id, row.provider_id, row.vcpus, row.memory_bytes, row.billing_increment.count(),
              micros(row.created), micros(row.expires));
    }
    for (const IntervalRow& row : batch.intervals) {
      execute(put_interval, row.sandbox, row.sequence, name_of(row.state), micros(row.start),
              row.duration.value_or(Duration(-1)).count(), row.usd_per_second, row.payer.tenant, row.payer.tool,
              labels_json(row.payer));
    }
    for (const ConfirmedLease& lease : batch.confirmed_leases) confirm_lease(database, lease);
    for (const SandboxEnd& row : batch.ends) {
      execute(end_sandbox, row.id, micros(row.ended), row.reason);
      if (row.is_backdated) cut_intervals(database, row.id, row.ended);
    }
    for (const RunKeyRow& row : batch.run_keys) {
      execute(free_key, row.key.hash);
      if (!row.run_id.empty()) execute(add_key, row.key.hash, row.key.request_hash, row.run_id, micros(row.at));
    }
    for (const RunRow& row : batch.runs) {
      execute(add_run, row.id, row.sandbox, row.template_name, row.backend, row.payer.tenant, row.payer.tool,
              labels_json(row.payer), std::string(name_of(row.status)), row.exit_code.value_or(-1), int{row.warm},
              micros(row.finished), row.wait.count(), row.run.count(), row.cost_usd,
              std::string(name_of(row.placement)));
      if (!row.key_hash.empty()) execute(settle_key, row.key_hash, std::string(name_of(row.status)));
    }
    for (const AuditRow& row : batch.audit) {
      execute(add_audit, micros(row.at), row.tenant, row.key_id, row.tool, row.route, row.outcome, row.duration.count(),
              row.argument_bytes, row.result_bytes, row.run_id, row.destination);
    }
    if (batch.heartbeat) execute(beat, session, micros(*batch.heartbeat));
    heartbeat = batch.heartbeat.value_or(heartbeat);
  }

  void set_synced(bool wanted) {
    if (wanted != is_synced) database.exec(wanted ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    is_synced = wanted;
  }

  // Takes one step in the current stage of maintenance. False once that stage has no more to do.
  bool take_step(const std::function<bool()>& should_yield) {
    if (next_stage == MaintenanceStage::roll_up) return rollup.step(should_yield);
    if (next_stage == MaintenanceStage::delete_detail) return retention.step(heartbeat - keep_detail);
    if (next_stage == MaintenanceStage::forget_audit)
      return with(forget_audit, micros(heartbeat - keep_detail)).exec() > 0;
    return with(forget_keys, micros(heartbeat - kRunKeyLife)).exec() > 0;
  }

  template <typename Work>
  void in_transaction(Work work) {
    const std::scoped_lock lock(writing);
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
    if (is_synced != true || syncer->is_failing()) syncer->note_commit();
  }

  WriteLock writing;
  SQLite::Database database;
  std::optional<LogSyncer> syncer;
  Rollup rollup;
  Retention retention{database};
  Duration keep_detail;
  bool syncs_every_commit;
  std::optional<bool> is_synced;
  OpeningBalance balance;
  WallTime heartbeat;
  WallTime last_maintenance;
  MaintenanceStage next_stage = MaintenanceStage::none;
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
    ON CONFLICT DO UPDATE
    SET start_us = excluded.start_us, duration_us = excluded.duration_us, usd_per_second = excluded.usd_per_second)sql"};
  SQLite::Statement put_cloud_sandbox{database, R"sql(
    UPDATE sandboxes SET provider_id = nullif(?2, ''), vcpus = ?3, memory_bytes = ?4, billing_increment_us = ?5,
                         created_us = ?6, expires_us = ?7
    WHERE id = ?1)sql"};
  SQLite::Statement end_sandbox{database, "UPDATE sandboxes SET ended_us = ?2, end_reason = ?3 WHERE id = ?1"};
  SQLite::Statement add_run{database, R"sql(
    INSERT INTO runs (id, sandbox_id, template, backend, tenant, tool, labels, status, exit_code, warm, finished_us,
                      wait_us, run_us, cost_usd, placement)
    VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''), nullif(?, ''), ?, nullif(?, -1), ?, ?, ?, ?, ?, ?))sql"};
  SQLite::Statement add_key{database,
                            "INSERT INTO run_keys (key_hash, request_hash, run_id, at_us) VALUES (?, ?, ?, ?)"};
  SQLite::Statement settle_key{database, "UPDATE run_keys SET status = ?2 WHERE key_hash = ?1"};
  SQLite::Statement free_key{database, "DELETE FROM run_keys WHERE key_hash = ?"};
  SQLite::Statement forget_keys{database, R"sql(
    DELETE FROM run_keys WHERE key_hash IN (SELECT key_hash FROM run_keys WHERE at_us < ? LIMIT 64))sql"};
  SQLite::Statement add_audit{database, R"sql(
    INSERT INTO audit (at_us, tenant, key_id, tool, route, outcome, duration_us, argument_bytes, result_bytes, run_id,
                       destination)
    VALUES (?, ?, nullif(?, ''), nullif(?, ''), ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, '')))sql"};
  SQLite::Statement forget_audit{database, R"sql(
    DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT 256) AND at_us < ?)sql"};
  SQLite::Statement beat{database, "UPDATE sessions SET heartbeat_us = ?2 WHERE id = ?1"};
};

Ledger::Ledger(const LedgerSettings& settings, WallTime now, const Survivors& survivors) {
  try {
    WriteLock writing(settings.path, WriteLock::kLongTimeout);
    const std::scoped_lock lock(writing);
    connection_ = std::make_unique<Connection>(settings, now, survivors);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot open the ledger {}: {}", settings.path, error.what()));
  }
}

// Closing needs no write lock: SQLite checkpoints then only if it can shut all other connections out.
Ledger::~Ledger() = default;

SandboxId Ledger::first_free_sandbox_id() const { return connection_->first_free_id; }

const OpeningBalance& Ledger::opening_balance() const { return connection_->balance; }

void Ledger::write(const LedgerBatch& batch) {
  // While background syncs are failing, each commit syncs for itself, so that its caller learns of the failure.
  connection_->set_synced(connection_->syncs_every_commit || connection_->syncer->is_failing());
  connection_->in_transaction([&] { connection_->write(batch); });
}

void Ledger::sync_now(LogSyncer::Done done) { connection_->syncer->sync_now(std::move(done)); }

bool Ledger::maintain(const std::function<bool()>& should_yield) {
  Connection& ledger = *connection_;
  if (ledger.next_stage == MaintenanceStage::none) {
    if (std::chrono::abs(ledger.heartbeat - ledger.last_maintenance) < kMaintenanceEvery) return false;
    ledger.last_maintenance = ledger.heartbeat;
    ledger.next_stage = MaintenanceStage::roll_up;
  }
  try {
    ledger.set_synced(ledger.syncs_every_commit);
    ledger.in_transaction([&] {
      if (ledger.take_step(should_yield)) return;
      ledger.next_stage = static_cast<MaintenanceStage>(static_cast<int>(ledger.next_stage) + 1);
    });
  } catch (const std::exception& error) {
    // Nothing is lost: reports count from the detail rows until a later pass succeeds.
    spdlog::warn("cannot roll up the ledger or delete its old detail: {}", error.what());
    ledger.next_stage = MaintenanceStage::none;
  }
  return ledger.next_stage != MaintenanceStage::none;
}

void Ledger::checkpoint_if_due() {
  if (connection_->wal_pages < kCheckpointPages) return;
  connection_->wal_pages = 0;
  try {
    const std::scoped_lock lock(connection_->writing);
    connection_->database.exec("PRAGMA wal_checkpoint(PASSIVE)");
  } catch (const std::runtime_error& error) {
    // A failure loses nothing: the pages stay in the log, and the next commit makes this due again.
    spdlog::debug("cannot checkpoint the ledger: {}", error.what());
  }
}

}  // namespace sandfleet
