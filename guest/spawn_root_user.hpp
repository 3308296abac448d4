// The steps of spawn_sandbox.cpp that only a sandbox with a root user has.
#pragma once

#include "guest/spawn_protocol.hpp"

namespace sandfleet {

// Joins the user namespace that the worker has made, as its root. Returns only in a fork, which is PID 1 of a new PID
// namespace.
void become_init_of_given_namespace();

// Covers the base's read-only /dev with a copy in which root can make files, such as the socket /dev/log.
void mount_writable_dev();

// Leaves the base's root for the one that the worker has mounted.
void enter_writable_root();

// Leaves root, and every program that it starts, only the capabilities that act on the sandbox's own files and
// processes.
void limit_capabilities(const SpawnRequest& request);

// For the zygote's fork, with its standard streams. Returns false on failure.
[[nodiscard]] bool become_usual_user(const SpawnRequest& request);

}  // namespace sandfleet
