// The daemon's side of the handshakes with a pod's guest. guest/pod/handshake.hpp is the other side. In both, the guest
// proves itself by answering with an encrypted record. Both return the socket from `open_pod_tunnel`, which is given
// `killed`.
#pragma once

#include <stop_token>

#include "async/clock.hpp"
#include "async/task.hpp"
#include "backends/kubernetes/pod_spec.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Makes the first connection to the guest at `address`. The daemon proves itself by sending the pod's secret. Returns
// no descriptor if nothing listens yet. Throws if the listener is not the pod's guest.
[[nodiscard]] Task<UniqueFd> connect_to_pod(Clock& clock, std::string address, const PodIdentity& identity,
                                            std::stop_token killed);

// Makes a later connection, to a guest that was kept with `secret`. The guest sends a challenge, and the daemon sends
// its own and the proof from `later_secrets`. Returns no descriptor on any failure, and on `stop`.
[[nodiscard]] Task<UniqueFd> reconnect_to_pod(Clock& clock, std::string address, std::string secret,
                                              std::stop_token stop, std::stop_token killed);

}  // namespace sandfleet
