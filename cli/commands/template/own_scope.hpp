#pragma once

namespace sandfleet {

// A build makes sandboxes, which on cgroup v2 needs a cgroup that no other process shares. If root runs this program
// under systemd without one, as `sudo` does, the program starts again in a scope of its own. Otherwise this returns.
void restart_in_own_scope();

}  // namespace sandfleet
