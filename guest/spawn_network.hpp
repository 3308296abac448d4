#pragma once

#include "guest/spawn_protocol.hpp"

namespace sandfleet {

// The step of spawn_sandbox.cpp that prepares the new network namespace, while the sandbox still has its capabilities.
void set_up_network(const SpawnRequest& request);

}  // namespace sandfleet
