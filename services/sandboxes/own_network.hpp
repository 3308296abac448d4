// A long-lived sandbox's own network settings, as they meet its template and its backend.
#pragma once

#include "backends/backend.hpp"

namespace sandfleet {

// Throws Refused, and names the entry, if `network` asks for more than the template has, or cannot be enforced.
void check_network(const SandboxNetwork& network, const Template& spec);

// For a sandbox that is resumed or rolled back. Its template may have changed, and less than was asked for is then
// better than no sandbox. Throws Refused if it would get more.
void check_is_enforceable(const SandboxNetwork& network, const Template& spec);

void apply_network(const SandboxNetwork& network, Sandbox& sandbox);

}  // namespace sandfleet
