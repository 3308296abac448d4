// The guest's side of the handshake in which the daemon proves itself to a pod. backends/kubernetes/pod_handshake.hpp
// is the daemon's side.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "os/unique_fd.hpp"

namespace sandfleet {

// A connection to the pod's port, and the bytes of the secret that the peer has sent so far.
struct PodConnection {
  UniqueFd socket;
  std::string sent;
};

// Listens until a peer sends the secret whose SHA-256 is `secret_hash`, and returns that connection. No connection is
// accepted afterwards. Throws if the secret has not come within `timeout`.
[[nodiscard]] PodConnection accept_daemon(std::string_view secret_hash, std::chrono::seconds timeout);

}  // namespace sandfleet
