#pragma once

#include <string>

namespace sandfleet {

// Advice on what to change on this host, for use after it has failed to make a sandbox.
[[nodiscard]] std::string host_advice();

}  // namespace sandfleet
