#include "daemon/survivors.hpp"

#include <spdlog/spdlog.h>

#include <set>

namespace sandfleet {

Survivors find_survivors(const std::vector<SandboxRecord>& records, const WorkerInventory& worker) {
  Survivors survivors{.ends = worker.ends};
  for (const SandboxRecord& record : records) {
    if (!record.lease) continue;
    Survivors::Lease& lease = survivors.leases[*record.lease];
    if (record.spec.backend == "local") {
      const auto running = worker.running.find(*record.lease);
      lease.may_be_running = running != worker.running.end() && running->second.name == record.identity.id;
    }
    // A frozen guest does not notice that its daemon is gone.
    if (!record.lifetime.is_paused()) lease.longest_gap = record.longest_gap.value_or(Duration::max());
  }
  return survivors;
}

void remove_unclaimed(WorkerLink& worker, const std::vector<SandboxRecord>& records,
                      const std::map<SandboxId, KeptInterval>& kept) {
  std::set<std::string> unclaimed = worker.inventory().saved;
  for (const auto& [id, running] : worker.inventory().running) {
    unclaimed.insert(running.name);
    if (!kept.contains(id)) worker.remove_sandbox(id);
  }
  for (const SandboxRecord& record : records) unclaimed.erase(record.identity.id);
  for (const std::string& name : unclaimed) {
    spdlog::info("discarding the files of {}, which is no sandbox any more", name);
    worker.discard_files(name);
  }
}

}  // namespace sandfleet
