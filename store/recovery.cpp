#include "store/recovery.hpp"

#include <nlohmann/json.hpp>

#include "store/sql.hpp"

namespace sandfleet {

namespace {

WallTime last_heartbeat(const SQLite::Database& database) {
  SQLite::Statement last(database, "SELECT heartbeat_us FROM sessions ORDER BY id DESC LIMIT 1");
  WallTime heartbeat;
  for_each_row(last, [&](Columns row) { heartbeat = row.time(); });
  return heartbeat;
}

void close_interval(SQLite::Database& database, SandboxId id, WallTime end) {
  SQLite::Statement close(database, R"sql(
    UPDATE intervals SET duration_us = max(0, ?2 - start_us) WHERE sandbox_id = ?1 AND duration_us IS NULL)sql");
  execute(close, id, micros(end));
}

struct UnconfirmedLease {
  WallTime last_seen;
  std::optional<WallTime> presumed_end;
};

// Empties the table of unconfirmed leases, and returns what it held.
std::map<SandboxId, UnconfirmedLease> take_unconfirmed_leases(SQLite::Database& database) {
  SQLite::Statement take(database, R"sql(
    DELETE FROM unconfirmed_leases RETURNING sandbox_id, last_seen_us, coalesce(presumed_end_us, 0))sql");
  std::map<SandboxId, UnconfirmedLease> leases;
  for_each_row(take, [&](Columns row) {
    UnconfirmedLease& lease = leases[row.integer()];
    lease.last_seen = row.time();
    if (const WallTime end = row.time(); end != WallTime()) lease.presumed_end = end;
  });
  return leases;
}

// The worker vouches for a local sandbox from the start. A container may have gone with its host's power.
bool needs_confirmation_on_host(const std::string& backend) {
  return is_billed_as_host_share(backend) && backend != "local";
}

std::vector<LeftRunning> find_cloud_sandboxes(SQLite::Database& database) {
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

  return left;
}

// When a sandbox on the operator's own machines ended. The last daemon may have counted a moment more than the worker.
WallTime end_of(SandboxId id, const Survivors& survivors, WallTime heartbeat, WallTime now) {
  if (const auto end = survivors.ends.find(id); end != survivors.ends.end())
    return std::max(heartbeat, std::min(end->second, now));
  return heartbeat;
}

}  // namespace

std::set<std::string> backends_in_use(const SQLite::Database& database) {
  SQLite::Statement of_open_intervals(database, R"sql(
    SELECT backend FROM intervals INDEXED BY open_intervals CROSS JOIN sandboxes ON id = sandbox_id
    WHERE duration_us IS NULL)sql");
  std::set<std::string> backends;
  for_each_row(of_open_intervals, [&](Columns row) { backends.insert(row.text()); });
  return backends;
}

std::map<SandboxId, KeptInterval> continue_leases(SQLite::Database& database, const Survivors& survivors,
                                                  WallTime now) {
  SQLite::Statement open_lease(database, R"sql(
    SELECT sequence + 1, state = 'paused', max(start_us, ?2), usd_per_second, tenant, tool, coalesce(labels, '{}')
    FROM intervals JOIN sandboxes ON id = sandbox_id
    WHERE sandbox_id = ?1 AND duration_us IS NULL AND tenant IS NOT NULL
      AND (expires_us IS NULL OR expires_us > ?2 AND NOT ?3))sql");
  SQLite::Statement follow(database, R"sql(
    INSERT INTO intervals (sandbox_id, sequence, state, start_us, usd_per_second, tenant, tool, labels)
    SELECT sandbox_id, ?2, state, ?3, usd_per_second, tenant, tool, labels
    FROM intervals WHERE sandbox_id = ?1 AND sequence = ?2 - 1)sql");
  SQLite::Statement add_unconfirmed(database, "INSERT INTO unconfirmed_leases VALUES (?, ?, nullif(?, 0))");
  const WallTime heartbeat = last_heartbeat(database);
  const std::map<SandboxId, UnconfirmedLease> unconfirmed = take_unconfirmed_leases(database);
  std::map<SandboxId, KeptInterval> kept;
  for (const auto& [id, lease] : survivors.leases) {
    if (!lease.may_be_running) continue;
    auto [last_seen, presumed_end] = unconfirmed.contains(id) ? unconfirmed.at(id) : UnconfirmedLease{heartbeat};
    if (!presumed_end && now - last_seen > lease.longest_gap) presumed_end = last_seen + lease.longest_gap;
    // An overdue cloud sandbox is not kept, as it is billed until it is deleted, whenever its guest gave up.
    const bool is_overdue = presumed_end.has_value();
    for_each_row(with(open_lease, id, micros(now), int{is_overdue}), [&kept, sandbox = id](Columns row) {
      kept[sandbox].row = {.sandbox = sandbox,
                           .sequence = static_cast<int>(row.integer()),
                           .state = row.integer() != 0 ? SandboxState::paused : SandboxState::busy,
                           .start = row.time(),
                           .usd_per_second = row.real(),
                           .payer = {row.text(), row.text(), nlohmann::json::parse(row.text())}};
    });
    if (!kept.contains(id)) continue;
    kept[id].last_seen = last_seen;
    kept[id].presumed_end = presumed_end;
  }
  // An unconfirmed lease that does not go on was being ended when the last daemon died. Its counted time stands.
  for (const auto& [id, lease] : unconfirmed) {
    if (!kept.contains(id))
      confirm_lease(database, {.sandbox = id, .ran = {lease.last_seen, lease.presumed_end.value_or(heartbeat)}});
  }
  for (const auto& [id, interval] : kept) {
    close_interval(database, id, interval.row.start);
    if (interval.presumed_end) cut_intervals(database, id, *interval.presumed_end);
    execute(follow, id, interval.row.sequence, micros(interval.row.start));
    execute(add_unconfirmed, id, micros(interval.last_seen), micros(interval.presumed_end.value_or(WallTime())));
  }
  return kept;
}

void confirm_lease(SQLite::Database& database, const ConfirmedLease& lease) {
  SQLite::Statement confirm(database, "DELETE FROM unconfirmed_leases WHERE sandbox_id = ?");
  execute(confirm, lease.sandbox);
  SQLite::Statement lengthen(database, R"sql(
    UPDATE intervals SET duration_us = duration_us + ?3 WHERE sandbox_id = ?1 AND sequence = ?2 - 1)sql");
  execute(lengthen, lease.sandbox, lease.sequence, lease.overtime.count());

  SQLite::Statement backend(database, "SELECT backend FROM sandboxes WHERE id = ?");
  bool needs_sessions = false;
  for_each_row(with(backend, lease.sandbox),
               [&](Columns row) { needs_sessions = needs_confirmation_on_host(row.text()); });
  if (!needs_sessions) return;
  SQLite::Statement extend_sessions(database, R"sql(
    UPDATE sessions SET heartbeat_us = max(heartbeat_us, min(?2, next_started_us))
    FROM (SELECT id AS session_id, lead(started_us) OVER (ORDER BY id) AS next_started_us FROM sessions)
    WHERE id = session_id AND next_started_us > ?1)sql");
  execute(extend_sessions, micros(lease.ran.start), micros(lease.ran.end));
}

void cut_intervals(SQLite::Database& database, SandboxId id, WallTime end) {
  SQLite::Statement cut(database, R"sql(
    UPDATE intervals SET start_us = min(start_us, ?2), duration_us = max(0, ?2 - start_us)
    WHERE sandbox_id = ?1 AND start_us + duration_us > ?2)sql");
  execute(cut, id, micros(end));
}

std::vector<LeftRunning> recover_sandboxes(SQLite::Database& database, const Survivors& survivors,
                                           const std::map<SandboxId, KeptInterval>& kept, WallTime now) {
  std::vector<LeftRunning> left = find_cloud_sandboxes(database);
  SQLite::Statement open(database, R"sql(
    INSERT INTO intervals (sandbox_id, sequence, state, start_us, usd_per_second) VALUES (?, ?, 'stopping', ?, ?))sql");
  for (const LeftRunning& each : left) {
    if (kept.contains(each.cloud_sandbox.id)) continue;
    close_interval(database, each.cloud_sandbox.id, each.since);
    execute(open, each.cloud_sandbox.id, each.sequence, micros(each.since), each.usd_per_second);
  }

  SQLite::Statement on_own_machines(database, R"sql(
    SELECT id, start_us, backend FROM intervals INDEXED BY open_intervals CROSS JOIN sandboxes ON id = sandbox_id
    WHERE duration_us IS NULL AND expires_us IS NULL)sql");
  const WallTime heartbeat = last_heartbeat(database);
  WallTime host_used_until = heartbeat;
  std::map<SandboxId, WallTime> ends;
  for_each_row(on_own_machines, [&](Columns row) {
    const SandboxId id = row.integer();
    WallTime counted_until = row.time();
    const std::string backend = row.text();
    if (kept.contains(id) && needs_confirmation_on_host(backend)) return;
    if (!kept.contains(id)) counted_until = ends[id] = std::max(counted_until, end_of(id, survivors, heartbeat, now));
    if (is_billed_as_host_share(backend)) host_used_until = std::max(host_used_until, counted_until);
  });
  SQLite::Statement end(database, "UPDATE sandboxes SET ended_us = ?2, end_reason = ?3 WHERE id = ?1");
  for (const auto& [id, at] : ends) {
    close_interval(database, id, at);
    execute(end, id, micros(at), survivors.leases.contains(id) ? "no_daemon" : "daemon_killed");
  }
  SQLite::Statement extend(database, "UPDATE sessions SET heartbeat_us = ? WHERE id = (SELECT max(id) FROM sessions)");
  execute(extend, micros(host_used_until));
  return left;
}

std::optional<EndedLease> paid_so_far(const SQLite::Database& database, SandboxId id) {
  SQLite::Statement sums(database, R"sql(
    SELECT max(start_us + duration_us), sum(duration_us * usd_per_second) / 1e6 FROM intervals
    WHERE sandbox_id = ? AND tenant IS NOT NULL AND duration_us IS NOT NULL GROUP BY sandbox_id)sql");
  std::optional<EndedLease> paid;
  for_each_row(with(sums, id), [&](Columns row) { paid = {row.time(), row.real()}; });
  return paid;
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
