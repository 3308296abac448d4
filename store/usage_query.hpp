#pragma once

#include <optional>
#include <string>

#include "core/calendar.hpp"
#include "store/usage.hpp"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// What to sum, and how to group it. Usage is always grouped by template, backend and size. The parts of a key that are
// not asked for are left empty.
struct UsageQuery {
  Period range;
  Calendar calendar;
  std::optional<TimeUnit> unit;  // Groups by period. With none, the range is one period.
  bool by_tenant = false;
  bool by_tool = false;
  std::optional<std::string> label;  // Groups by the values of the label of this name.
  // Leaves out other tenants, and the pools' and the host's own costs. Needs `by_tenant`.
  std::optional<std::string> only_tenant;
  std::size_t most_keys = 0;  // With more groups than this, std::length_error is thrown.
};

struct UsageAnswer {
  UsageByKey usage;
  // Either of these can happen only once an hour's detail rows are gone.
  bool has_uncut_hours = false;  // An hour that a boundary cuts was counted whole, in the period in which it starts.
  bool lacks_labels = false;     // Some runs that had the label are counted as if they had not.
};

// Roll-ups answer for the hours that they can, and detail rows for the rest. Open intervals count up to `now`.
[[nodiscard]] UsageAnswer read_usage(const SQLite::Database& database, const UsageQuery& query, WallTime now);

}  // namespace sandfleet
