// The daemon's end of a pod's encrypted channel. guest/pod/tunnel.hpp is the other end.
#pragma once

#include <utility>
// Asio 1.81 needs <utility> to be included first.
#include <boost/asio/ip/tcp.hpp>
#include <stop_token>

#include "async/task.hpp"
#include "guest/sealed_stream.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Returns a local socket that serves as the guest's channel. Its bytes are relayed over `network` in the background,
// encrypted. Closing the local socket ends the tunnel, and so does a lost connection or a forged record. If `killed`
// has been requested when the local socket closes, the guest is told to exit, and not to wait for another daemon.
[[nodiscard]] UniqueFd open_pod_tunnel(asio::ip::tcp::socket network, SealedStream sent, SealedStream received,
                                       std::stop_token killed);

}  // namespace sandfleet
