#pragma once

#include "backends/backend.hpp"

namespace sandfleet {

// A backend on many machines of the operator's, where a start may have to wait for one with room.
class Cluster : public Backend {
 public:
  // Why starts of the template are waiting for room, if some are.
  [[nodiscard]] virtual std::optional<std::string> shortage(const Template& spec) const = 0;

  // Called when a sandbox that is starting has been given a machine.
  virtual void on_placed(std::function<void(SandboxId)> placed) = 0;

  // The daemon is stopping, so an end that cannot be confirmed soon is left to the next one.
  virtual void begin_shutdown() = 0;
};

}  // namespace sandfleet
