#pragma once

#include <set>

#include "async/condition.hpp"
#include "async/delayed_stop.hpp"
#include "scheduler/sites/cloud/cloud_book.hpp"

namespace sandfleet {

// Sees to it that a cloud's sandboxes end: the daemon's own, those that an earlier daemon left, and strays that bear
// this installation's label. It lists the provider's sandboxes at intervals, which is called a sweep. The CloudSite
// owns it.
class Reaper {
 public:
  Reaper(Executor executor, Clock& clock, Provider& provider, CloudBook& book, Duration sweep_every,
         const std::vector<LeftRunning>& left_running);

  // Completes when the provider has confirmed the end, and the sandbox's row is closed.
  [[nodiscard]] Task<> end(SandboxId id, const char* reason);

  // Leaves a sandbox of an earlier daemon to its adopter. Call it before the first sweep.
  void spare(SandboxId id) { unaccounted_.erase(id); }

  // How many sandboxes belong to no pool, and count against the account's limits all the same.
  [[nodiscard]] int strays() const { return static_cast<int>(unaccounted_.size()) + removals_; }

  // Whether the provider answered the last sweep.
  [[nodiscard]] bool is_reachable() const { return is_reachable_; }

  // From `begin_shutdown` on, a call to the provider has only the time of its `grace` left.
  void begin_shutdown() { shutdown_.request_stop(); }
  [[nodiscard]] DelayedStop grace() const { return {clock_, shutdown_.get_token(), std::chrono::seconds(4)}; }

  // Sweeps once more, and completes when no call is under way.
  [[nodiscard]] Task<> finish();

 private:
  Task<bool> look_for(CloudSandbox& sandbox, std::stop_token stop);
  Task<std::optional<Instant>> remove(CloudSandbox& sandbox, std::stop_token stop);
  Task<> remove_stray(SandboxId id, const char* reason);
  void begin_removal(SandboxId id, const char* reason);

  Task<> keep_sweeping(Duration every);
  Task<bool> sweep();
  Task<> examine(Instance listed, std::stop_token stop);
  bool close_left(SandboxId id, bool is_known_absent);
  void close_unseen(SandboxId id);

  Executor executor_;
  Clock& clock_;
  Provider& provider_;
  CloudBook& book_;
  std::set<SandboxId>
      unaccounted_;  // Sandboxes that may exist at the provider, and that no sweep has yet seen or ruled out.
  int removals_ = 0;
  bool is_sweeping_ = true;
  bool is_reachable_ = false;
  std::string last_failure_;
  std::stop_source shutdown_;
  Condition changed_;
};

}  // namespace sandfleet
