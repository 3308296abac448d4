#pragma once

namespace sandfleet {

// A base's PID 1: builds a sandbox for each request, and exits when the daemon is gone, which ends all of them.
// With `fork_caller` it returns inside each new sandbox, in a copy of the caller. Otherwise it never returns.
void serve_spawn_requests(char* const* supervisor_argv, bool fork_caller);

}  // namespace sandfleet
