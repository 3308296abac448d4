#include "report/spend/measures.hpp"

#include <fmt/core.h>

namespace sandfleet {
namespace {

void add_percentiles(std::vector<Measure>& measures, std::string_view name, const Histogram& histogram) {
  for (const int percent : {50, 95, 99}) {
    measures.push_back({fmt::format("{}_p{}_ms", name, percent), Unit::milliseconds});
    if (const auto time = histogram.percentile(percent)) {
      measures.back().value = std::chrono::duration<double, std::milli>(*time).count();
    }
  }
}

}  // namespace

std::vector<Measure> measures_of(const Spend& spend) {
  const Usage& usage = spend.usage;
  const auto runs = static_cast<double>(usage.runs);
  const auto warm_runs = static_cast<double>(usage.warm_runs);
  std::vector<Measure> measures{
      {"runs", Unit::count, runs},
      {"warm_runs", Unit::count, warm_runs},
      {"warm_hit_rate", Unit::share, runs > 0 ? std::optional(warm_runs / runs) : std::nullopt}};
  for (std::size_t state = 0; state < kStateNames.size(); ++state) {
    const auto [time, usd] = usage.states.at(state);
    measures.push_back({fmt::format("{}_s", kStateNames.at(state)), Unit::seconds, to_seconds(time)});
    measures.push_back({fmt::format("{}_usd", kStateNames.at(state)), Unit::usd, usd});
  }
  measures.insert(measures.end(), {{"cost_usd", Unit::usd, usage.usd()},
                                   {"snapshots_usd", Unit::usd, spend.snapshots_usd},
                                   {"volumes_usd", Unit::usd, spend.volumes_usd},
                                   {"unused_host_usd", Unit::usd, spend.unused_host_usd},
                                   {"fees_usd", Unit::usd, spend.fees_usd},
                                   {"operations_usd", Unit::usd, spend.operations_usd},
                                   {"adjustments_usd", Unit::usd, spend.adjustments_usd},
                                   {"total_usd", Unit::usd, spend.total_usd()}});
  add_percentiles(measures, "wait", usage.wait);
  add_percentiles(measures, "run", usage.run);
  add_percentiles(measures, "latency", usage.latency);
  for (const auto& [name, there] : spend.elsewhere) {
    measures.push_back({fmt::format("on_{}_usd", name), Unit::usd, there.work_usd});
    measures.push_back({fmt::format("on_{}_with_pools_usd", name), Unit::usd, there.work_usd + there.pools_usd});
  }
  return measures;
}

Table spend_table(const SpendReport& report) {
  Table table;
  for (const std::string& dimension : report.query.group_by) table.columns.push_back({dimension});
  for (const Measure& measure : measures_of(report.total)) table.columns.push_back({measure.name, "", measure.unit});
  for (const auto& [key, spend] : report.groups) {
    std::vector<Cell>& row = table.rows.emplace_back();
    for (const auto& value : key.values) row.push_back(cell_of(value));
    for (const Measure& measure : measures_of(spend)) row.push_back(cell_of(measure.value));
  }
  return table;
}

}  // namespace sandfleet
