#pragma once

namespace sandfleet {

// The main loop of the spawner, which is a base's PID 1. It builds a sandbox for each request, and exits when the
// worker is gone, which ends all of its sandboxes. With `fork_caller`, the call returns inside each new sandbox, in a
// copy of the calling process. Otherwise it never returns.
void serve_spawn_requests(char* const* supervisor_argv, bool fork_caller);

}  // namespace sandfleet
