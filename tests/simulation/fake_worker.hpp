#pragma once

#include "backends/local/worker_link.hpp"
#include "tests/simulation/world.hpp"

namespace sandfleet::test {

// One daemon's link to the world's worker, whose sandboxes, files and ends are in the World and so outlast the daemon.
// A Life owns the link, which sets the hooks of the Life's local backend.
class FakeWorkerLink final : public SavedFiles {
 public:
  FakeWorkerLink(World& world, Clock& clock, FakeBackend& backend);

  // As of the link's start.
  [[nodiscard]] const WorkerInventory& inventory() const { return inventory_; }

  Task<bool> exist(std::string name) override;
  void discard(const std::string& name) override;
  // The simulation takes no snapshots, so these two throw.
  Task<KeptMemory> snapshot(std::string name, SnapshotOrder order) override;
  Task<std::vector<std::int64_t>> measure(std::vector<std::string> names) override;

  // The daemon is gone. The worker ends what is not kept, and the rest after the longest gap or with `stops_worker`.
  void close(bool stops_worker);

  std::function<void()> on_kept;  // The worker has kept a sandbox, and the daemon has yet to hear of that.

 private:
  Task<Kept> keep(FakeGuest& guest, KeepRequest request);
  Task<> set_frozen(FakeGuest& guest, bool is_frozen);
  bool adopt(FakeGuest& guest);
  Task<> travel();

  World& world_;
  Clock& clock_;
  WorkerInventory inventory_;
};

// Ends a sandbox on the host, if it has not ended, and counts that end as the worker does.
void end_on_host(World& world, SandboxId id);

// Ends the processes of every kept sandbox, as when the worker stops or is killed.
void end_worker(World& world);

}  // namespace sandfleet::test
