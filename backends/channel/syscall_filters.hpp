#pragma once

#include <cstdint>
#include <string>

// The compiled seccomp filters. A local sandbox is under two: the long `base_filter`, and a short one of its own.
// It inherits the long filter from its base, as loading that for each sandbox would cost a millisecond.
namespace sandfleet {

// Which system calls a local sandbox has. Each kind has those of the kind before, and more.
enum class SystemCalls : std::uint8_t {
  run,
  workspace,  // Debuggers', and some rarer ones.
  root,       // chroot.
  builder,    // Those that make mounts, and namespaces other than user namespaces.
};

// The allowlist: what ordinary programs need, and the few calls that build a sandbox.
[[nodiscard]] const std::string& base_filter(SystemCalls calls, bool has_network);

// Forbids the calls that build a sandbox.
[[nodiscard]] const std::string& sandbox_filter();

// `sandbox_filter` for a sandbox under `base_filter`. With `has_listener`, inotify_init and sync go to the worker, and
// with `passes_cpu_counts` so does a thread's question for its own affinity.
[[nodiscard]] std::string local_sandbox_filter(SystemCalls calls, bool has_listener, bool passes_cpu_counts);

// Only the rules of that filter which pass calls to the worker. Restored processes need them anew.
[[nodiscard]] std::string passed_calls_filter(bool passes_cpu_counts);

// A pod's allowlist. With `has_loopback`, each call for an IPv4 socket goes to the listener in
// guest/pod/confinement.cpp. Without it, such calls are refused.
[[nodiscard]] std::string pod_filter(bool has_loopback);

}  // namespace sandfleet
