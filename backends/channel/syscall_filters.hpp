#pragma once

#include <string>

// Compiled seccomp programs. A sandbox is under both. The long one is inherited from the base, as loading it for each
// sandbox would cost a millisecond.
namespace sandfleet {

// The allowlist: what ordinary programs need, and the few calls that build a sandbox.
[[nodiscard]] const std::string& base_filter();

// Takes those few away again.
[[nodiscard]] const std::string& sandbox_filter();

// A pod's allowlist. With `has_loopback` it hands each call for an IPv4 socket to a listener, and else refuses it.
[[nodiscard]] std::string pod_filter(bool has_loopback);

}  // namespace sandfleet
