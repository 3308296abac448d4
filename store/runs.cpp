#include "store/runs.hpp"

#include <nlohmann/json.hpp>

#include "core/timestamp.hpp"
#include "store/snapshot.hpp"
#include "store/sql.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

template <typename Enum>
Enum named(const std::string& name, Enum last) {
  for (int value = 0; value < static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  return last;
}

RunRow read_run(Columns row) {
  RunRow run{row.text(), row.integer(), row.text(), row.text(), {row.text(), row.text()}};
  run.payer.labels = nlohmann::json::parse(row.text());
  run.status = named(row.text(), kLastRunStatus);
  if (const std::int64_t code = row.integer(); code >= 0) run.exit_code = static_cast<int>(code);
  run.warm = row.integer() != 0;
  run.finished = row.time();
  run.wait = row.duration();
  run.run = row.duration();
  run.cost_usd = row.real();
  run.placement = named(row.text(), kLastPlacementReason);
  return run;
}

template <typename Parameter>
std::vector<RunRow> select_runs(const LedgerSnapshot& ledger, const std::string& clause, const Parameter& parameter) {
  SQLite::Statement select(ledger.database(), R"sql(
    SELECT id, sandbox_id, template, backend, tenant, tool, coalesce(labels, '{}'), status, coalesce(exit_code, -1),
           warm, finished_us, wait_us, run_us, cost_usd, placement
    FROM runs )sql" + clause);
  std::vector<RunRow> runs;
  for_each_row(with(select, parameter), [&](Columns row) { runs.push_back(read_run(row)); });
  return runs;
}

}  // namespace

std::optional<RunRow> find_run(const LedgerSnapshot& ledger, const std::string& id) {
  const std::vector<RunRow> runs = select_runs(ledger, "WHERE id = ?", id);
  return runs.empty() ? std::nullopt : std::optional(runs.front());
}

std::string no_such_run(const std::string& id) {
  return "the ledger has no run " + id.substr(0, 100) +
         ": it may be running, another daemon's, or past ledger.retention_days";
}

// A run's id begins with its time, so the order of ids is the order of starts.
std::vector<RunRow> latest_runs(const LedgerSnapshot& ledger, int count) {
  return select_runs(ledger, "ORDER BY id DESC LIMIT ?", count);
}

Json run_json(const RunRow& run) {
  const auto milliseconds = [](Duration time) { return static_cast<double>(time.count()) / 1000; };
  return {{"id", run.id},
          {"finished_at", timestamp(run.finished)},
          {"status", name_of(run.status)},
          {"exit_code", run.exit_code ? Json(*run.exit_code) : Json()},
          {"template", run.template_name},
          {"tenant", run.payer.tenant},
          {"tool", run.payer.tool.empty() ? Json() : Json(run.payer.tool)},
          {"labels", run.payer.labels},
          {"backend", run.backend},
          {"placement", name_of(run.placement)},
          {"sandbox", run.sandbox},
          {"warm", run.warm},
          {"wait_ms", milliseconds(run.wait)},
          {"run_ms", milliseconds(run.run)},
          {"cost_usd", run.cost_usd}};
}

}  // namespace sandfleet
