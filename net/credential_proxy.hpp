#pragma once

#include "async/byte_stream.hpp"
#include "net/outbound.hpp"

namespace sandfleet {

// Answers a program's TLS as the host that `server` is connected to, and passes its requests on with that host's
// credential. Returns whether the connection ended in good order.
[[nodiscard]] Task<bool> serve_with_credential(ByteStream& program, Outbound& server, const EgressContext& context);

}  // namespace sandfleet
