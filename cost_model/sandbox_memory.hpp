// How much of a host its sandboxes get.
#pragma once

#include "cost_model/catalogue.hpp"

namespace sandfleet {

// The part of a machine's memory that a daemon gives to sandboxes, unless `host.memory_mib` says otherwise.
inline constexpr double kSandboxShareOfMemory = 0.75;

// Returns `host` with only the memory that a daemon on it would give to sandboxes.
[[nodiscard]] inline HostType offered_to_sandboxes(HostType host) {
  host.memory_gib.value *= kSandboxShareOfMemory;
  return host;
}

}  // namespace sandfleet
