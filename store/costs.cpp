#include "store/costs.hpp"

#include <SQLiteCpp/SQLiteCpp.h>

namespace sandfleet {

Spend& Spend::operator+=(const Spend& other) {
  runs += other.runs;
  starting += other.starting;
  idle += other.idle;
  busy += other.busy;
  stopping += other.stopping;
  cost_usd += other.cost_usd;
  return *this;
}

std::vector<SpendGroup> read_spend(const std::string& ledger_path, WallTime now) {
  const SQLite::Database database(ledger_path, SQLite::OPEN_READONLY, /*aBusyTimeoutMs=*/1000);
  SQLite::Statement query(database, R"sql(
    SELECT template, backend, sum(state = 'run'),
           sum(us) FILTER (WHERE state = 'starting'), sum(us) FILTER (WHERE state = 'idle'),
           sum(us) FILTER (WHERE state = 'busy'), sum(us) FILTER (WHERE state = 'stopping'),
           total(us * usd_per_second) / 1e6
    FROM (SELECT template, backend, state, coalesce(duration_us, max(0, ?1 - start_us)) AS us, usd_per_second
          FROM intervals JOIN sandboxes ON sandboxes.id = sandbox_id
          UNION ALL
          SELECT template, backend, 'run', 0, 0 FROM runs)
    GROUP BY template, backend ORDER BY template, backend)sql");
  query.bind(1, now.time_since_epoch().count());

  std::vector<SpendGroup> groups;
  while (query.executeStep()) {
    const auto duration = [&](int column) { return Duration(query.getColumn(column).getInt64()); };
    groups.push_back({query.getColumn(0).getString(),
                      query.getColumn(1).getString(),
                      {query.getColumn(2).getInt64(), duration(3), duration(4), duration(5), duration(6),
                       query.getColumn(7).getDouble()}});
  }
  return groups;
}

}  // namespace sandfleet
