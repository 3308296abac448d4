#pragma once

#include <string>

// The compiled seccomp filters. A local sandbox is under two: the long `base_filter`, and the short `sandbox_filter`.
// It inherits the long filter from its base, as loading that for each sandbox would cost a millisecond.
namespace sandfleet {

// The allowlist: what ordinary programs need, and the few calls that build a sandbox.
[[nodiscard]] const std::string& base_filter();

// Forbids the calls that build a sandbox.
[[nodiscard]] const std::string& sandbox_filter();

// A pod's allowlist. With `has_loopback`, each call for an IPv4 socket goes to the listener in
// guest/pod/confinement.cpp. Without it, such calls are refused.
[[nodiscard]] std::string pod_filter(bool has_loopback);

}  // namespace sandfleet
