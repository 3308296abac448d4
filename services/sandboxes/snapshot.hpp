#pragma once

#include <memory>

#include "core/snapshot.hpp"
#include "scheduler/pools/snapshot_source.hpp"
#include "services/sandboxes/sandbox_record.hpp"

namespace sandfleet {

class Scheduler;

// A sandbox's files, and perhaps its processes, as they were at one instant. The SnapshotStore shares it with the
// requests that start sandboxes from it, and a fork has one of its own. Unless it is stored, its files and its warm
// sandboxes go with its last owner, so a deletion fails no start that is under way.
class Snapshot {
 public:
  Snapshot(Scheduler& scheduler, SnapshotRecord initial) : record(std::move(initial)), scheduler_(scheduler) {}
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  SnapshotRecord record;
  std::string why_no_memory;  // As in KeptMemory. Known only to the daemon that took the snapshot.
  bool is_stored = false;

  // What a lease is asked for with. Throws Refused if processes are required, and the snapshot has none.
  [[nodiscard]] std::shared_ptr<const SnapshotSource> source(MemoryWish wish) const;
  // Completes what a sandbox that started from `source(wish)` says of its processes. Throws Refused if they are
  // required, and it has none.
  [[nodiscard]] KeptMemory checked(KeptMemory restored, MemoryWish wish) const;

 private:
  [[nodiscard]] std::string describe_no_memory() const;

  Scheduler& scheduler_;
};

// `daemon_name` is as in SandboxService.
[[nodiscard]] std::string new_snapshot_id(const std::string& daemon_name);

// A request to start from a snapshot.
struct SnapshotStart {
  std::shared_ptr<const Snapshot> snapshot;  // Null to start from the template.
  MemoryWish memory = MemoryWish::if_possible;
  bool runs_start_command = true;  // That of a tenant's template, if its processes are not restored.
};

}  // namespace sandfleet
