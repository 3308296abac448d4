// Matches the records of long-lived sandboxes with what the worker holds, when a daemon starts.
#pragma once

#include <map>
#include <set>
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
[[nodiscard]] Survivors find_survivors(const Records& records, const WorkerInventory& worker);

// What the worker is to remove. A daemon leaves these if it is killed while it creates, restores or deletes a sandbox.
struct Unclaimed {
  std::vector<SandboxId> sandboxes;  // Their leases do not go on.
  std::set<std::string> files;       // No record names them.
};

[[nodiscard]] Unclaimed find_unclaimed(const Records& records, const WorkerInventory& worker,
                                       const std::map<SandboxId, KeptInterval>& kept);

}  // namespace sandfleet
