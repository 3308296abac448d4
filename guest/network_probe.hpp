// Checks from inside a cloud sandbox that the provider has really blocked its network.
#pragma once

#include <string>

namespace sandfleet {

// A web server that a sandbox could reach if its network were open.
struct ProbeTarget {
  std::string host;
  std::string socket_address;  // The bytes of a `sockaddr`. The daemon looks the host up, as the guest cannot.
};

// Returns whether the target is unreachable. A provider may apply its block a moment after the sandbox has started, so
// a target that answers is tried again for a few seconds.
[[nodiscard]] bool await_network_block(const ProbeTarget& target);

}  // namespace sandfleet
