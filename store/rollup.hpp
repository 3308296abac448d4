#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/calendar.hpp"
#include "store/detail.hpp"
#include "store/rollup_table.hpp"

namespace sandfleet {

// Callers choose labels, and one that differs on each run would make the roll-ups as large as the detail.
inline constexpr int kLabelNamesPerHour = 64;
inline constexpr int kRowsPerLabelAndHour = 1000;

// Adds sandboxes that have ended to the hourly roll-ups, each one whole and once.
class Rollup {
 public:
  Rollup(const SQLite::Database& database, Calendar calendar);

  // Call it within a transaction. It takes fewer sandboxes when `should_yield`, and is false when none is left.
  bool step(const std::function<bool()>& should_yield);

 private:
  struct Step {
    std::map<std::string, UsageByKey> views;
    std::set<std::pair<WallTime, std::int64_t>> blocks;
    std::map<WallTime, Period> hours;  // By their ends.
  };

  void book(const SandboxDetail& sandbox, Step& step);
  Period hour_of(WallTime time, Step& step);
  void write(Step& step);
  bool admit_label_row(WallTime hour, const std::string& view);

  Calendar calendar_;
  SandboxId after_ = 0;  // Those up to here were still open when this pass met them.
  DetailReader detail_;
  RollupTable table_;
  SQLite::Statement next_ended_;
  SQLite::Statement mark_rolled_up_;
  SQLite::Statement neighbouring_hours_;
  SQLite::Statement add_hour_;
  SQLite::Statement add_block_;
  SQLite::Statement count_label_rows_;
  SQLite::Statement put_label_rows_;
};

}  // namespace sandfleet
