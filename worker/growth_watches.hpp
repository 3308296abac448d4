#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "worker/hosted_sandbox.hpp"

namespace sandfleet {

// The daemon's watches on the memory of sandboxes that run without their whole limit. It stops a sandbox that grows
// when the daemon cannot act in time: when too many have grown at once, or there is no daemon. Holdings owns it.
class GrowthWatches {
 public:
  explicit GrowthWatches(Executor executor) : executor_(std::move(executor)) {}

  void note_daemon_came() { has_daemon_ = true; }
  void note_daemon_left();

  // Replaces the sandbox's watch. Returns what UsageMonitor::watch_memory does.
  [[nodiscard]] Task<std::optional<std::int64_t>> watch(SandboxId id, std::shared_ptr<HostedSandbox> sandbox,
                                                        std::int64_t growth_bytes);
  // True if the sandbox has grown, and false if its watch has ended first.
  [[nodiscard]] Task<bool> await_growth(SandboxId id);
  [[nodiscard]] Task<> unwatch(SandboxId id, std::shared_ptr<HostedSandbox> sandbox);

  // Answers `await_growth`, and leaves the sandbox as it is.
  void end_watch(SandboxId id);
  // The sandbox's growth, if any, no longer waits for the daemon: it has been frozen, thawed or removed.
  void note_handled(SandboxId id) { unhandled_.erase(id); }

 private:
  struct Watch {
    std::optional<bool> has_grown;
    Condition changed;

    void conclude(bool is_grown);
  };

  void note_growth(SandboxId id, const std::shared_ptr<HostedSandbox>& sandbox);
  void release_brake(SandboxId id, HostedSandbox& sandbox);

  Executor executor_;
  bool has_daemon_ = false;
  std::map<SandboxId, std::shared_ptr<Watch>> watches_;
  std::set<SandboxId> unhandled_;  // The sandboxes that have grown, and on which the daemon has yet to act.
};

}  // namespace sandfleet
