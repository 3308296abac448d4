// Single TCP segments on the raw sockets that spawn_network.cpp opens, and the endpoints of ordinary sockets.
#pragma once

#include <optional>

#include "guest/tcp_segment.hpp"

namespace sandfleet {

// Returns nothing if no packet waits, or if the next one is not a SYN.
[[nodiscard]] std::optional<TcpSegment> receive_syn(int raw_socket);

// A segment that cannot be sent is lost, as on any network.
void send_segment(int raw_socket, const TcpSegment& segment);

// Both give an empty address on failure.
[[nodiscard]] Endpoint own_endpoint(int socket);
[[nodiscard]] Endpoint peer_endpoint(int socket);

}  // namespace sandfleet
