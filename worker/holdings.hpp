#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/hosted_sandbox.hpp"
#include "worker/protocol/settings.hpp"
#include "worker/unsaved_files.hpp"
#include "worker/usage_journal.hpp"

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
  UsageJournal journal;
  std::optional<Machine> machine;  // From the first daemon's `prepare` on, if this host can have sandboxes.
  UnsavedFiles unsaved{executor, clock};
  Duration longest_gap = WorkerSettings().longest_gap;
  bool has_daemon = false;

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

  // Completes when no sandbox or base is left, and the kept sandboxes' files are saved as far as there is room.
  [[nodiscard]] Task<> remove_everything();

 private:
  [[nodiscard]] Task<> await_end_and_remove(SandboxId id, std::shared_ptr<HostedSandbox> sandbox);
  [[nodiscard]] Task<> remove_holder_of(std::string name);

  std::map<SandboxId, Entry> sandboxes_;
  std::map<SandboxId, Condition> removals_;  // Each is notified when that sandbox is gone.
  std::int64_t started_bases_ = 0;
  int live_bases_ = 0;
  int discards_ = 0;  // How many are under way.
  Condition changed_;
  ThreadPool discard_thread_{1};
};

}  // namespace sandfleet
