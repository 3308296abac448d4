// The idempotency keys under which a session's sandbox and its forks are found.
#pragma once

#include <string>

namespace sandfleet {

// The line break keeps the key distinct from any that a client can send in a header.
[[nodiscard]] inline std::string key_of_session(const std::string& session) { return "workbench\n" + session; }

// What the keys of the session's forks begin with.
[[nodiscard]] inline std::string fork_prefix_of(const std::string& session) { return key_of_session(session) + "\n"; }

}  // namespace sandfleet
