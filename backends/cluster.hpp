#pragma once

#include "backends/backend.hpp"

namespace sandfleet {

// A backend that spans many of the operator's machines, where a start may have to wait for a machine with room.
class Cluster : public Backend {
 public:
  // If starts of the template are waiting for room, returns the reason.
  [[nodiscard]] virtual std::optional<std::string> shortage(const Template& spec) const = 0;

  // `placed` is called when a starting sandbox has been given a machine.
  virtual void on_placed(std::function<void(SandboxId)> placed) = 0;

  // Says that the daemon is stopping. A deletion that cannot be confirmed soon is then left to the next daemon.
  virtual void begin_shutdown() = 0;
};

}  // namespace sandfleet
