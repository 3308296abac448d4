#pragma once

#include <utility>
// Asio 1.81 needs <utility> first.
#include <boost/asio/generic/stream_protocol.hpp>

#include "core/time.hpp"

namespace sandfleet {

// A client's TCP socket, or the Unix socket that carries a TLS client's bytes in the clear.
using ClientSocket = boost::asio::generic::stream_protocol::socket;

// How long a client may leave a streamed reply unread before its connection is closed.
inline constexpr Duration kStallTime = std::chrono::minutes(10);

}  // namespace sandfleet
