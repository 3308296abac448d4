#include "store/rollup_table.hpp"

#include <fmt/core.h>

namespace sandfleet {
namespace {

constexpr const char* kKeyColumns = "template, backend, vcpus, memory_bytes, tenant, tool, label_value";
constexpr const char* kKeyParameters = "?, ?, ?, ?, ?, ?, ?, ?, ?";  // With the hour and the view.
constexpr const char* kUsageColumns =
    "runs, warm_runs, starting_us, starting_usd, idle_us, idle_usd, busy_us, busy_usd, paused_us, paused_usd, "
    "stopping_us, stopping_usd, wait_histogram, run_histogram, latency_histogram";
constexpr const char* kUsageParameters = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?";

SQLite::Statement& with_key(SQLite::Statement& statement, const std::string& view, const UsageKey& key) {
  const Account& account = key.account;
  return with(statement, micros(key.period), view, account.template_name, account.backend, account.vcpus,
              account.memory_bytes, account.tenant, account.tool, key.label.value_or(""));
}

void take_usage(Columns& row, Usage& usage) {
  usage.runs += row.integer();
  usage.warm_runs += row.integer();
  for (Usage::InState& state : usage.states) {
    state.time += row.duration();
    state.usd += row.real();
  }
  for (Histogram* histogram : {&usage.wait, &usage.run, &usage.latency}) histogram->add_encoded(row.text());
}

}  // namespace

RollupTable::RollupTable(const SQLite::Database& database)
    : select_hour_(database, fmt::format("SELECT {}, {} FROM rollups WHERE hour_us = ? AND view = ?", kKeyColumns,
                                         kUsageColumns)),
      select_row_(database, fmt::format("SELECT {} FROM rollups WHERE (hour_us, view, {}) = ({})", kUsageColumns,
                                        kKeyColumns, kKeyParameters)),
      replace_row_(database, fmt::format("REPLACE INTO rollups (hour_us, view, {}, {}) VALUES ({}, {})", kKeyColumns,
                                         kUsageColumns, kKeyParameters, kUsageParameters)) {}

void RollupTable::read(WallTime hour, const std::string& view, const std::function<Usage&(UsageKey)>& place) {
  for_each_row(with(select_hour_, micros(hour), view), [&](Columns row) {
    UsageKey key{hour, {row.text(), row.text(), row.real(), row.integer(), row.text(), row.text()}, row.text()};
    take_usage(row, place(std::move(key)));
  });
}

bool RollupTable::read_row(const std::string& view, const UsageKey& key, Usage& usage) {
  bool is_found = false;
  for_each_row(with_key(select_row_, view, key), [&](Columns row) {
    take_usage(row, usage);
    is_found = true;
  });
  return is_found;
}

void RollupTable::write_row(const std::string& view, const UsageKey& key, const Usage& usage) {
  with_key(replace_row_, view, key);
  int index = select_row_.getBindParameterCount();
  replace_row_.bind(++index, usage.runs);
  replace_row_.bind(++index, usage.warm_runs);
  for (const Usage::InState& state : usage.states) {
    replace_row_.bind(++index, state.time.count());
    replace_row_.bind(++index, state.usd);
  }
  for (const Histogram* histogram : {&usage.wait, &usage.run, &usage.latency}) {
    const std::string bytes = histogram->encode();
    replace_row_.bind(++index, bytes.data(), static_cast<int>(bytes.size()));
  }
  replace_row_.exec();
}

}  // namespace sandfleet
