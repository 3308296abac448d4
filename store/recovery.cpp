#include "store/recovery.hpp"

#include "store/sql.hpp"

namespace sandfleet {

std::vector<LeftRunning> recover_sandboxes(SQLite::Database& database) {
  // A later daemon may have taken a cloud sandbox over, so the open interval runs to the newest session's heartbeat. It
  // gets no length if the provider had yet to confirm the sandbox, which may never have begun. The sandbox's start is
  // counted back from its intervals, because the date may have been set since `created_us` was written.
  SQLite::Statement in_clouds(database, R"sql(
    SELECT id, provider_id, vcpus, memory_bytes, billing_increment_us,
           start_us - (SELECT coalesce(sum(duration_us), 0) FROM intervals WHERE sandbox_id = id), expires_us, backend,
           sequence + 1,
           iif(provider_id IS NULL, start_us, max(start_us, min(expires_us, last.heartbeat_us))), usd_per_second
    FROM intervals INDEXED BY open_intervals CROSS JOIN sandboxes ON id = sandbox_id,
         (SELECT heartbeat_us FROM sessions ORDER BY id DESC LIMIT 1) AS last
    WHERE duration_us IS NULL AND expires_us IS NOT NULL)sql");
  std::vector<LeftRunning> left;
  for_each_row(in_clouds, [&](Columns row) {
    left.push_back({{row.integer(), row.text(), row.real(), row.integer(), row.duration(), row.time(), row.time()},
                    row.text(),
                    static_cast<int>(row.integer()),
                    row.time(),
                    row.real()});
  });

  database.exec(R"sql(
    UPDATE sandboxes SET ended_us = max(sessions.heartbeat_us, open.start_us), end_reason = 'daemon_killed'
    FROM sessions, intervals AS open INDEXED BY open_intervals
    WHERE open.duration_us IS NULL AND open.sandbox_id = sandboxes.id AND sessions.id = sandboxes.session_id
      AND expires_us IS NULL;

    UPDATE intervals INDEXED BY open_intervals
    SET duration_us = (SELECT ended_us FROM sandboxes WHERE id = sandbox_id) - start_us
    WHERE duration_us IS NULL;
  )sql");

  SQLite::Statement close(database,
                          "UPDATE intervals SET duration_us = ?3 - start_us WHERE sandbox_id = ?1 AND sequence = ?2");
  SQLite::Statement open(database, R"sql(
    INSERT INTO intervals (sandbox_id, sequence, state, start_us, usd_per_second) VALUES (?, ?, 'stopping', ?, ?))sql");
  for (const LeftRunning& each : left) {
    execute(close, each.cloud_sandbox.id, each.sequence - 1, micros(each.since));
    execute(open, each.cloud_sandbox.id, each.sequence, micros(each.since), each.usd_per_second);
  }
  return left;
}

double cloud_usd_since(const SQLite::Database& database, WallTime from) {
  SQLite::Statement by_backend(database, R"sql(
    SELECT backend, sum(starting_usd + idle_usd + busy_usd + paused_usd + stopping_usd)
    FROM hours CROSS JOIN rollups ON hour_us = start_us AND view = 'pool' WHERE end_us > ?1 GROUP BY backend
    UNION ALL
    SELECT backend, sum(max(0, start_us + duration_us - max(start_us, ?1)) * usd_per_second) / 1e6
    FROM to_roll_up CROSS JOIN sandboxes USING (id) CROSS JOIN intervals ON sandbox_id = id GROUP BY backend)sql");
  double usd = 0;
  for_each_row(with(by_backend, micros(from)), [&](Columns row) {
    if (is_billed_by_provider(row.text())) usd += row.real();
  });
  return usd;
}

std::map<std::string, double> tenants_usd_since(const SQLite::Database& database, WallTime from) {
  SQLite::Statement by_tenant(database, R"sql(
    SELECT tenant, sum(busy_usd + paused_usd)
    FROM hours CROSS JOIN rollups ON hour_us = start_us AND view = 'payer' WHERE end_us > ?1 GROUP BY tenant
    UNION ALL
    SELECT tenant, sum(max(0, start_us + duration_us - max(start_us, ?1)) * usd_per_second) / 1e6
    FROM to_roll_up CROSS JOIN intervals ON sandbox_id = id GROUP BY tenant)sql");
  std::map<std::string, double> usd;
  for_each_row(with(by_tenant, micros(from)), [&](Columns row) {
    double& sum = usd[row.text()];
    sum += row.real();
  });
  usd.erase("");
  return usd;
}

}  // namespace sandfleet
