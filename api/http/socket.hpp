#pragma once

#include "async/byte_stream.hpp"
#include "core/time.hpp"

namespace sandfleet {

// A client's TCP socket, or the Unix socket that carries a TLS client's bytes in the clear.
using ClientSocket = StreamSocket;

// How long a client may leave a streamed reply unread, or a relayed request may have no traffic, before its
// connection is closed.
inline constexpr Duration kStallTime = std::chrono::minutes(10);

}  // namespace sandfleet
