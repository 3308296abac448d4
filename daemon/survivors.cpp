#include "daemon/survivors.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <set>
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
