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

// Limits on the labels in an hour's roll-ups. Callers choose labels, and a label that differs on each run would make
// the roll-ups as large as the detail.
inline constexpr int kLabelNamesPerHour = 64;
inline constexpr int kRowsPerLabelAndHour = 1000;

// Adds sandboxes that have ended to the hourly roll-ups, each one whole and once. The Ledger owns it, and calls it
// during maintenance.
class Rollup {
 public:
  Rollup(const SQLite::Database& database, Calendar calendar);

  // Rolls up a batch of sandboxes, which ends early once `should_yield` is true. False when none is left. Call it
  // within a transaction.
  bool step(const std::function<bool()>& should_yield);

 private:
  // What one step has summed up and has yet to write.
  struct Step {
    std::map<std::string, UsageByKey> views;
    std::set<std::pair<WallTime, std::int64_t>> blocks;
    std::map<WallTime, Period> hours;  // By their ends.
  };

  void add_sandbox(const SandboxDetail& sandbox, Step& step);
  Period hour_of(WallTime time, Step& step);
  void write(Step& step);
  bool admit_label_row(WallTime hour, const std::string& view);

  Calendar calendar_;
  // The last id that this pass has reached. Lower ids that remain were still running when it passed them.
  SandboxId after_ = 0;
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
