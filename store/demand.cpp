#include "store/demand.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "store/sql.hpp"

namespace sandfleet {

Demand read_demand(const LedgerSnapshot& ledger, Period range, const std::string& template_name,
                   const std::function<void()>& on_progress) {
  SQLite::Statement known(ledger.database(), R"sql(
    SELECT max(min(started_us), coalesce((SELECT max(end_us) FROM hours WHERE NOT has_detail), 0)), max(heartbeat_us) + 1
    FROM sessions)sql");
  Demand demand{.trace = {.has_durations = true}};
  for_each_row(known, [&](Columns row) { demand.covered = overlap({row.time(), row.time()}, range); });
  demand.trace.start = demand.covered.start;

  SQLite::Statement runs(ledger.database(), R"sql(
    SELECT finished_us - run_us - wait_us AS arrival_us, run_us, vcpus, memory_bytes
    FROM runs CROSS JOIN sandboxes ON sandboxes.id = sandbox_id
    WHERE arrival_us >= ?1 AND arrival_us < ?2 AND ?3 IN ('', runs.template))sql");
  for_each_row(with(runs, micros(demand.covered.start), micros(demand.covered.end), template_name), [&](Columns row) {
    Trace::Arrival run{row.time() - demand.covered.start, row.duration()};
    const double vcpus = row.real();
    const std::int64_t memory_bytes = row.integer();
    run.size = {static_cast<float>(vcpus), static_cast<float>(static_cast<double>(memory_bytes) / kGiB)};
    demand.trace.arrivals.push_back(run);
    if (on_progress && demand.trace.arrivals.size() % 65'536 == 0) on_progress();
    demand.largest_vcpus = std::max(demand.largest_vcpus, vcpus);
    demand.largest_memory_bytes = std::max(demand.largest_memory_bytes, memory_bytes);
  });
  std::ranges::stable_sort(demand.trace.arrivals, {}, &Trace::Arrival::at);
  return demand;
}

}  // namespace sandfleet
