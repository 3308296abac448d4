// Matches the records of long-lived sandboxes with what the worker holds, when a daemon starts.
#pragma once

#include <vector>

#include "backends/local/worker_link.hpp"
#include "services/sandboxes/sandbox_record.hpp"
#include "store/recovery.hpp"

namespace sandfleet {

// What the ledger needs to know in order to continue or close the last daemon's intervals.
[[nodiscard]] Survivors find_survivors(const std::vector<SandboxRecord>& records, const WorkerInventory& worker);

// Has the worker end the sandboxes whose leases do not go on, and discard the files that no record names. Both are
// left by a daemon that was killed while it created, restored or deleted a sandbox.
void remove_unclaimed(WorkerLink& worker, const std::vector<SandboxRecord>& records,
                      const std::map<SandboxId, KeptInterval>& kept);

}  // namespace sandfleet
