#include "store/demand.hpp"

#include <algorithm>

#include "store/sql.hpp"

namespace sandfleet {

Demand read_demand(const LedgerSnapshot& ledger, Period range, const std::string& template_name,
                   const std::function<Trace::Size(const LedgerRun&)>& size_of,
                   const std::function<void()>& on_progress) {
  SQLite::Statement known(ledger.database(), R"sql(
    SELECT max(min(started_us), coalesce((SELECT max(end_us) FROM hours WHERE NOT has_detail), 0)), max(heartbeat_us) + 1
    FROM sessions)sql");
  Demand demand{.trace = {.has_durations = true}};
  for_each_row(known, [&](Columns row) { demand.covered = overlap({row.time(), row.time()}, range); });
  demand.trace.start = demand.covered.start;

  // A long-lived sandbox has no row in `runs`. It counts as one run, of the time that it was leased within the range.
  SQLite::Statement runs(ledger.database(), R"sql(
    SELECT finished_us - run_us - wait_us AS arrival_us, runs.template, sandboxes.backend, vcpus, memory_bytes, run_us
    FROM runs CROSS JOIN sandboxes ON sandboxes.id = sandbox_id
    WHERE arrival_us >= ?1 AND arrival_us < ?2 AND ?3 IN ('', runs.template)
    UNION ALL
    SELECT min(max(start_us, ?1)), template, backend, vcpus, memory_bytes,
           sum(min(coalesce(start_us + duration_us, ?2), ?2) - max(start_us, ?1))
    FROM sandboxes CROSS JOIN intervals ON intervals.sandbox_id = sandboxes.id
    WHERE NOT EXISTS (SELECT 1 FROM runs WHERE runs.sandbox_id = sandboxes.id) AND ?3 IN ('', template)
      AND state = 'busy' AND start_us < ?2 AND coalesce(start_us + duration_us, ?2) > ?1
    GROUP BY sandboxes.id)sql");
  for_each_row(with(runs, micros(demand.covered.start), micros(demand.covered.end), template_name), [&](Columns row) {
    const Duration at = row.time() - demand.covered.start;
    const LedgerRun run{row.text(), row.text(), row.real(), row.integer(), row.duration()};
    demand.trace.arrivals.push_back({at, run.duration, size_of(run)});
    if (on_progress && demand.trace.arrivals.size() % 65'536 == 0) on_progress();
  });
  std::ranges::stable_sort(demand.trace.arrivals, {}, &Trace::Arrival::at);
  return demand;
}

}  // namespace sandfleet
