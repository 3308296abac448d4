#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// The routes that report one run by its id, and the recent activity.
[[nodiscard]] std::vector<Route> activity_routes();

}  // namespace sandfleet
