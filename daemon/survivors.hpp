// Matches the records of long-lived sandboxes with what the worker holds, when a daemon starts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/local/worker_link.hpp"
#include "services/sandboxes/sandbox_record.hpp"
#include "store/recovery.hpp"

namespace sandfleet {

// Returns `path`. Throws if the records' file there has been lost while the worker has sandboxes, because their files
// would then count as unclaimed.
[[nodiscard]] std::string checked_records_path(const std::string& path, const WorkerInventory& worker);

// What the ledger needs to know in order to continue or close the last daemon's intervals.
[[nodiscard]] Survivors find_survivors(const std::vector<SandboxRecord>& records, const WorkerInventory& worker);

// Has the worker end the sandboxes whose leases do not go on, and discard the files that no record names. Both are
// left by a daemon that was killed while it created, restored or deleted a sandbox.
void remove_unclaimed(WorkerLink& worker, const std::vector<SandboxRecord>& records,
                      const std::map<SandboxId, KeptInterval>& kept);

}  // namespace sandfleet
