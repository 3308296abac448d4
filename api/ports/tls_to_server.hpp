#pragma once

#include <stop_token>

#include "async/clock.hpp"
#include "net/tls_stream.hpp"

namespace sandfleet::ports {

// Shakes hands with a sandbox's server on one of its `https_ports`. Throws Refused.
[[nodiscard]] Task<> begin_tls(TlsStream& server, Clock& clock, std::stop_token cancellation);

}  // namespace sandfleet::ports
