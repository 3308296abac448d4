#pragma once

#include <string>
#include <string_view>

// The paths and descriptors that the daemon, the spawner, the supervisor and the runners agree on.
namespace sandfleet::layout {

inline constexpr std::string_view kPayload = "/sandfleet";
inline constexpr const char* kGuest = "/sandfleet/guest";
inline constexpr const char* kSandboxFilter = "/sandfleet/filter.bpf";
inline constexpr const char* kUsualUser = "/sandfleet/user";  // With a root user: the template's `user`.
// With credentials: the daemon's authority, and the host's authorities together with it.
inline constexpr const char* kAuthority = "/sandfleet/authority.pem";
inline constexpr const char* kAllAuthorities = "/sandfleet/ca-certificates.pem";
inline constexpr const char* kPythonRunner = "/sandfleet/runner.py";
inline constexpr const char* kNodeRunner = "/sandfleet/runner.js";
inline constexpr const char* kBashRunner = "/sandfleet/runner.sh";
inline constexpr const char* kPythonKernel = "/sandfleet/sandfleet_kernel.py";
inline constexpr const char* kNodeKernel = "/sandfleet/kernel.js";
inline constexpr const char* kBashKernel = "/sandfleet/kernel.sh";
inline constexpr const char* kRKernel = "/sandfleet/kernel.R";
inline constexpr const char* kJavaKernel = "/sandfleet/Kernel.java";

// The extra files and constants of a Kubernetes pod.
inline constexpr const char* kPodGuest = "/sandfleet/pod-guest";
inline constexpr const char* kLoopbackFilter = "/sandfleet/loopback.bpf";
inline constexpr const char* kNoSocketsFilter = "/sandfleet/no-sockets.bpf";
inline constexpr int kPodPort = 7412;
inline constexpr std::size_t kPodSecretBytes = 32;

// Translates one of the paths above for a sandbox that has the guest's files in `folder` instead of kPayload.
[[nodiscard]] inline std::string moved(std::string_view path, std::string_view folder) {
  return std::string(folder).append(path.substr(kPayload.size()));
}

inline constexpr int kUserId = 1000;
inline constexpr int kProxyPort = 3128;  // On the sandbox's loopback.

// The descriptor on which each process talks to the one that controls it: a spawner or a local supervisor to the
// worker, and a runner to its supervisor.
inline constexpr int kParentFd = 3;

// The descriptor at which a volume's file server, whose root has no /proc, finds its /proc/self/fd.
inline constexpr int kOwnDescriptorsFd = 4;

// The Python runner keeps its control socket open during the run, so it moves the socket out of the program's way. 63
// is the last slot of the kernel's smallest descriptor table.
inline constexpr int kPythonControlFd = 63;

// The pid and the descriptors at which a supervisor finds the interpreter that the zygote forked.
inline constexpr int kAdoptedPid = 2;
inline constexpr int kAdoptedInputFd = 5;
inline constexpr int kAdoptedOutputFd = 6;
inline constexpr int kAdoptedErrorFd = 8;
inline constexpr int kAdoptedControlFd = 10;

}  // namespace sandfleet::layout
