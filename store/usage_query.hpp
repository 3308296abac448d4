#pragma once

#include <optional>
#include <string>

#include "core/calendar.hpp"
#include "store/usage.hpp"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// Usage always comes by template, backend and size. The parts of a key that are not asked for are left empty.
struct UsageQuery {
  Period range;
  Calendar calendar;
  std::optional<TimeUnit> unit;
  bool by_tenant = false;
  bool by_tool = false;
  std::optional<std::string> label;        // A name.
  std::optional<std::string> only_tenant;  // Needs `by_tenant`. Leaves out the pools' and the host's own costs too.
  std::size_t most_keys = 0;               // Past it, std::length_error is thrown.
};

struct UsageAnswer {
  UsageByKey usage;
  // Both can happen only once an hour's detail rows are gone.
  bool has_uncut_hours = false;  // An hour that a boundary cuts was counted whole, where it starts.
  bool lacks_labels = false;     // Some runs that had the label are counted as without it.
};

// Roll-ups answer for the hours that they can, and detail rows for the rest. Open intervals count up to `now`.
[[nodiscard]] UsageAnswer read_usage(const SQLite::Database& database, const UsageQuery& query, WallTime now);

}  // namespace sandfleet
