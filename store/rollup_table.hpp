// Reads and writes the table `rollups`. The same usage is stored in several views, so that a report need not read finer
// rows than it uses.
#pragma once

#include <functional>
#include <string>

#include "store/sql.hpp"
#include "store/usage.hpp"

namespace sandfleet {

inline constexpr const char* kPoolView = "pool";    // All usage, without tenant and tool.
inline constexpr const char* kPayerView = "payer";  // All usage, by tenant and tool too.

// The name of the view with only the usage that has the label `name`, divided by the label's value and as in `view`.
[[nodiscard]] inline std::string label_view(const std::string& name, const char* view) {
  return "label:" + name + ":" + view;
}

// Holds the prepared statements for the table. The database must outlive it.
class RollupTable {
 public:
  explicit RollupTable(const SQLite::Database& database);

  // Adds each row of that hour and view to the Usage that `place` returns for the row's key.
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
