// The rows of `rollups`. Usage is in several views at once, so that a report reads no finer one than it needs.
#pragma once

#include <functional>
#include <string>

#include "store/sql.hpp"
#include "store/usage.hpp"

namespace sandfleet {

inline constexpr const char* kPoolView = "pool";    // All usage, without tenant and tool.
inline constexpr const char* kPayerView = "payer";  // All usage.

// Only the usage that has this label, divided by its value and as in `view`.
[[nodiscard]] inline std::string label_view(const std::string& name, const char* view) {
  return "label:" + name + ":" + view;
}

class RollupTable {
 public:
  explicit RollupTable(const SQLite::Database& database);

  // Adds each of an hour's rows to the usage that `place` gives for it.
  void read(WallTime hour, const std::string& view, const std::function<Usage&(UsageKey)>& place);

  // Adds the stored row to `usage`. False if there is none.
  bool read_row(const std::string& view, const UsageKey& key, Usage& usage);
  void write_row(const std::string& view, const UsageKey& key, const Usage& usage);

 private:
  SQLite::Statement select_hour_;
  SQLite::Statement select_row_;
  SQLite::Statement replace_row_;
};

}  // namespace sandfleet
