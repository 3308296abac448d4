// What a daemon takes over from the last one.
#pragma once

#include <vector>

#include "store/rows.hpp"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// Closes the open intervals at their daemon's last heartbeat. The host's sandboxes ended with it. A cloud's did not, so
// each gets an open `stopping` interval, and is returned.
[[nodiscard]] std::vector<LeftRunning> recover_sandboxes(SQLite::Database& database);

// Of closed intervals. `from` must begin an hour.
[[nodiscard]] double cloud_usd_since(const SQLite::Database& database, WallTime from);
[[nodiscard]] std::map<std::string, double> tenants_usd_since(const SQLite::Database& database, WallTime from);

}  // namespace sandfleet
