#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/at_exit.hpp"
#include "worker/checkpoint_trial.hpp"
#include "worker/growth_watches.hpp"
#include "worker/hosted_sandbox.hpp"
#include "worker/protocol/settings.hpp"
#include "worker/unsaved_files.hpp"
#include "worker/usage_journal.hpp"
#include "worker/volumes/hosted_volumes.hpp"

namespace sandfleet {

// Everything that a worker holds from one daemon to the next. The worker owns it to its end, and each Session works on
// it.
class Holdings {
 public:
  struct Entry {
    std::shared_ptr<HostedSandbox> sandbox;
    std::int64_t base_number = 0;  // Unique for the worker's life.
    std::int64_t base_bytes = 0;
  };

  Holdings(Executor event_loop, Clock& time_source, std::string other_folder);

  Executor executor;
  Clock& clock;
  SavedSandboxes saved;
  HostedVolumes volumes{saved};
  UsageJournal journal;
  std::optional<Machine> machine;  // From the first daemon's `prepare` on, if this host can have sandboxes.
  UnsavedFiles unsaved{executor, clock};
  Duration longest_gap = WorkerSettings().longest_gap;
  GrowthWatches watches{executor};

  // The daemon's sockets, in which clients wait for the next daemon.
  std::string listener_address;
  UniqueFd listener;
  std::vector<UniqueFd> connections;

  [[nodiscard]] const std::map<SandboxId, Entry>& sandboxes() const { return sandboxes_; }
  void add(SandboxId id, Entry entry);
  // Completes when the sandbox is gone, also if another call began its removal.
  [[nodiscard]] Task<> remove(SandboxId id);
  // Removes the sandboxes that `is_chosen` accepts, side by side.
  [[nodiscard]] Task<> remove_all(std::function<bool(const HostedSandbox&)> is_chosen);
  // Removes a kept sandbox as soon as its processes have ended, so that its end is counted even without a daemon.
  void remove_at_end(SandboxId id);

  // Returns the base and its number.
  [[nodiscard]] std::pair<std::shared_ptr<Base>, std::int64_t> start_base(const Template& spec, BaseEvents events);

  [[nodiscard]] std::set<std::string> names_with_files() const;

  // The next three first remove the sandbox that has the files of that name, if one has them still.
  [[nodiscard]] Task<bool> has_files(std::string name);
  [[nodiscard]] Task<> prepare_to_restore(std::string name);  // Throws DiskShortage if the files cannot be saved yet.
  [[nodiscard]] Task<> discard_files(std::string name);

  // Why the sandbox's processes cannot be saved, as far as its host and its template are the cause. Empty if they can.
  [[nodiscard]] Task<std::string> why_no_checkpoints(std::shared_ptr<HostedSandbox> sandbox);
  // Finds that out ahead, while the host is not yet short of memory.
  void try_checkpoints(const HostedSandbox& sandbox);

  // Takes a snapshot of the files of that name, whether or not a sandbox has them.
  [[nodiscard]] Task<KeptMemory> snapshot(std::string name, SnapshotOrder order);
  // As SavedSandboxes::measure.
  [[nodiscard]] Task<std::vector<std::int64_t>> measure_files(std::vector<std::string> names);

  [[nodiscard]] Task<> create_volume(std::string name, std::int64_t bytes, int files);
  // The bytes that the volume's files and folders take.
  [[nodiscard]] Task<std::int64_t> measure_volume(std::string name);

  // Completes when the jobs on files and checkpoints that are under way are over, so that `hello` can tell their
  // outcome.
  [[nodiscard]] Task<> await_jobs();

  // Completes when no sandbox or base is left, and the kept sandboxes' files are saved as far as there is room.
  [[nodiscard]] Task<> remove_everything();

 private:
  [[nodiscard]] Task<> await_end_and_remove(SandboxId id, std::shared_ptr<HostedSandbox> sandbox);
  [[nodiscard]] Task<> remove_holder_of(std::string name);
  // The worker does not exit before the result is dropped.
  [[nodiscard]] AtExit begin_file_job();

  std::map<SandboxId, Entry> sandboxes_;
  std::map<SandboxId, Condition> removals_;  // Each is notified when that sandbox is gone.
  std::int64_t started_bases_ = 0;
  int live_bases_ = 0;
  int file_jobs_ = 0;  // How many jobs on saved files are under way.
  CheckpointTrial trial_;
  Condition changed_;
  ThreadPool files_thread_{1};  // One, so that no job on saved files sees another half done.
};

}  // namespace sandfleet
