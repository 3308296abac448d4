#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// The routes that manage keys and read the audit.
[[nodiscard]] std::vector<Route> admin_routes();

}  // namespace sandfleet
