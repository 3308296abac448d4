// What a daemon takes over from the last one.
#pragma once

#include <vector>

#include "store/rows.hpp"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// Closes the intervals that a killed daemon left open, at that daemon's last heartbeat. Sandboxes on the host's side
// ended with the daemon. Cloud sandboxes did not, so each gets an open `stopping` interval and is returned.
[[nodiscard]] std::vector<LeftRunning> recover_sandboxes(SQLite::Database& database);

// What the clouds have cost, and what each tenant has spent, in closed intervals since `from`. `from` must begin an
// hour.
[[nodiscard]] double cloud_usd_since(const SQLite::Database& database, WallTime from);
[[nodiscard]] std::map<std::string, double> tenants_usd_since(const SQLite::Database& database, WallTime from);

}  // namespace sandfleet
