#pragma once

#include <string>

namespace sandfleet {

// What to change on this host, given that it could not make a sandbox.
[[nodiscard]] std::string host_advice();

}  // namespace sandfleet
