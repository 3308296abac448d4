#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// Keys and the audit.
[[nodiscard]] std::vector<Route> admin_routes();

}  // namespace sandfleet
