#pragma once

#include <set>

#include "async/delayed_stop.hpp"
#include "scheduler/sites/cloud/cloud_book.hpp"

namespace sandfleet {

// Sees to it that a cloud's sandboxes end: the daemon's own, those that an earlier daemon left, and strays that bear
// this installation's label.
class Reaper {
 public:
  Reaper(Executor executor, Clock& clock, Provider& provider, CloudBook& rentals, Duration sweep_every,
         const std::vector<LeftRunning>& left_running);

  // Completes when the provider has confirmed the end, and the books are closed.
  [[nodiscard]] Task<> end(SandboxId id, const char* reason);

  // Sandboxes that no pool has, and that count against the account's limits all the same.
  [[nodiscard]] int strays() const { return static_cast<int>(left_.size()) + removals_; }

  // By the last sweep.
  [[nodiscard]] bool is_reachable() const { return is_reachable_; }

  // From then on, a call has only its `grace` to finish in.
  void begin_shutdown() { hurry_.request_stop(); }
  [[nodiscard]] DelayedStop grace() const { return {clock_, hurry_.get_token(), std::chrono::seconds(4)}; }

  // Sweeps once more, and completes when no call is under way.
  [[nodiscard]] Task<> finish();

 private:
  Task<bool> look_for(CloudSandbox& rental, std::stop_token stop);
  Task<std::optional<Instant>> remove(CloudSandbox& rental, std::stop_token stop);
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
  std::set<SandboxId> left_;  // Not yet seen or ruled out.
  int removals_ = 0;
  bool is_sweeping_ = true;
  bool is_reachable_ = false;
  std::string last_failure_;
  std::stop_source hurry_;
  Condition changed_;
};

}  // namespace sandfleet
