#pragma once

namespace sandfleet {

// Loads the nftables rules that catch a sandbox's TCP connections for its supervisor. See connection_gate.hpp. Loads
// all of them or none, and returns 0, or -1 with errno set. Neither allocates nor throws.
[[nodiscard]] int load_catching_rules(bool has_ipv6);

}  // namespace sandfleet
