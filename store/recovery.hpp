// What a daemon takes over from the last one.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/rows.hpp"

namespace SQLite {  // NOLINT(readability-identifier-naming)
class Database;
}

namespace sandfleet {

// What is known of the last daemon's sandboxes beyond the ledger.
struct Survivors {
  struct Lease {
    bool may_be_running = true;
    Duration longest_gap = Duration::max();  // A sandbox that has had no daemon for this long should have ended.
  };

  std::map<SandboxId, Lease> leases;   // Of long-lived sandboxes and of snapshots.
  std::map<SandboxId, WallTime> ends;  // As the worker counted them.
};

// The backends of the sandboxes that have an open interval.
[[nodiscard]] std::set<std::string> backends_in_use(const SQLite::Database& database);

// The leases that go on: each one's open interval is closed at `now`, and followed by another like it. So the time
// without a daemon counts once, and is in what the budgets begin with. A lease with a `presumed_end` is closed at that
// time instead, and goes on so that its backend is asked for the real end. Each lease is unconfirmed until
// `confirm_lease`, however many daemons start meanwhile.
[[nodiscard]] std::map<SandboxId, KeptInterval> continue_leases(SQLite::Database& database, const Survivors& survivors,
                                                                WallTime now);

// Adds the lease's overtime to its intervals. For a container on the host, extends the sessions to cover its time.
void confirm_lease(SQLite::Database& database, const ConfirmedLease& lease);

// Takes back the time that the sandbox's closed intervals count after `end`.
void cut_intervals(SQLite::Database& database, SandboxId id, WallTime end);

// Closes the other intervals that the last daemon left open: at the sandbox's end where that is known, and otherwise at
// the daemon's last heartbeat. A cloud sandbox may still exist, so it gets an open `stopping` interval and is returned,
// as are the cloud sandboxes in `kept`. The last session is extended to cover what is known to have run on the
// host after it.
[[nodiscard]] std::vector<LeftRunning> recover_sandboxes(SQLite::Database& database, const Survivors& survivors,
                                                         const std::map<SandboxId, KeptInterval>& kept, WallTime now);

// What a tenant has paid for a sandbox in its closed intervals, and when the last of those ended.
[[nodiscard]] std::optional<EndedLease> paid_so_far(const SQLite::Database& database, SandboxId id);

// What the clouds have cost, and what each tenant has spent, in closed intervals since `from`. `from` must begin an
// hour.
[[nodiscard]] double cloud_usd_since(const SQLite::Database& database, WallTime from);
[[nodiscard]] std::map<std::string, double> tenants_usd_since(const SQLite::Database& database, WallTime from);

}  // namespace sandfleet
