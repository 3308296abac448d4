#pragma once

#include "guest/spawn_protocol.hpp"

namespace sandfleet {

// The step of spawn_sandbox.cpp that prepares the new network namespace, while the sandbox still has its capabilities.
void set_up_network(const SpawnRequest& request);

// Gives the calling process's network namespace all of that but the supervisor's sockets, which CRIU restores. For a
// forked child, which exits on a failure.
void set_up_restored_network(bool has_network);

// For the worker, once CRIU has restored the sockets, since it leaves out that option. `supervisor` is a pidfd.
void make_restored_sockets_transparent(int supervisor);

}  // namespace sandfleet
