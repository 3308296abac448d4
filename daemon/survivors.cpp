#include "daemon/survivors.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

namespace sandfleet {

std::string checked_records_path(const std::string& path, const WorkerInventory& worker) {
  const bool is_lost = !std::filesystem::exists(path) || std::filesystem::is_empty(path);
  if (is_lost && !(worker.saved.empty() && worker.running.empty())) {
    throw std::runtime_error(fmt::format(
        "{} is missing or empty, but this data folder has long-lived sandboxes. Put that file back. To give up those "
        "sandboxes and their files instead, stop the worker, and delete the folders worker and worker-rootless",
        path));
  }
  return path;
}

Survivors find_survivors(const Records& records, const WorkerInventory& worker) {
  Survivors survivors{.ends = worker.ends};
  // A sandbox that still runs and is not adopted has run through the gap, and ends now.
  for (const auto& [id, running] : worker.running) survivors.ends[id] = WallTime::max();
  for (const SandboxRecord& record : records.sandboxes) {
    if (!record.lease) continue;
    Survivors::Lease& lease = survivors.leases[*record.lease];
    if (record.spec.backend == "local") {
      const auto running = worker.running.find(*record.lease);
      lease.may_be_running = running != worker.running.end() && running->second.name == record.identity.id;
    }
    // A frozen guest does not notice that its daemon is gone.
    if (!record.lifetime.is_paused()) lease.longest_gap = record.longest_gap.value_or(Duration::max());
  }
  for (const SnapshotRecord& record : records.snapshots) survivors.leases[record.ledger_id] = {};
  for (const VolumeRecord& record : records.volumes) survivors.leases[record.ledger_id] = {};
  return survivors;
}

Unclaimed find_unclaimed(const Records& records, const WorkerInventory& worker,
                         const std::map<SandboxId, KeptInterval>& kept) {
  Unclaimed unclaimed{.files = worker.saved};
  for (const auto& [id, running] : worker.running) {
    unclaimed.files.insert(running.name);
    if (!kept.contains(id)) unclaimed.sandboxes.push_back(id);
  }
  for (const SandboxRecord& record : records.sandboxes) unclaimed.files.erase(record.identity.id);
  for (const SnapshotRecord& record : records.snapshots) unclaimed.files.erase(record.id);
  for (const VolumeRecord& record : records.volumes) unclaimed.files.erase(record.id);
  return unclaimed;
}

}  // namespace sandfleet
