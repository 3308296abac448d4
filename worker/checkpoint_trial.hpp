#pragma once

#include <memory>
#include <optional>
#include <string>

#include "worker/hosted_sandbox.hpp"

namespace sandfleet {

// Finds out whether this host can save and restore processes, by doing so once with a sandbox of its own. An installed
// CRIU may be too old for the kernel, and a container may deny it what it needs. Holdings owns the one instance.
class CheckpointTrial {
 public:
  // Starts the trial in the background, unless that has been done. `base` must give writable roots.
  void begin(Machine& machine, SavedSandboxes& saved, std::shared_ptr<Base> base);

  // Why processes cannot be saved, or an empty string if they can. Waits for the trial, which must have begun.
  [[nodiscard]] Task<std::string> await_obstacle();

 private:
  [[nodiscard]] Task<> run(Machine& machine, std::shared_ptr<HostedSandbox> sandbox);

  bool is_running_ = false;
  bool is_conclusive_ = false;  // Otherwise the host was short of something, and the next `begin` tries again.
  std::string obstacle_;
  Condition finished_;
};

// The remedy for a host without a CRIU that works.
inline constexpr const char* kHowToGetCriu =
    "`sudo scripts/install-criu`, or `sudo sandfleet-install-criu` with the package, installs one";

}  // namespace sandfleet
