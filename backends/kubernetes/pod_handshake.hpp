// The daemon's side of the handshake with a pod's guest. guest/pod/handshake.hpp is the other side.
#pragma once

#include "async/clock.hpp"
#include "async/task.hpp"
#include "backends/kubernetes/pod_spec.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Connects to the guest at `address`. The daemon proves itself by sending the pod's secret, and the guest by answering
// with an encrypted record. Returns the socket from `open_pod_tunnel`, or no descriptor if nothing listens yet. Throws
// if the listener is not the pod's guest.
[[nodiscard]] Task<UniqueFd> connect_to_pod(Clock& clock, std::string address, const PodIdentity& identity);

}  // namespace sandfleet
