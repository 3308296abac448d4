#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// One run by its id, and what has happened lately.
[[nodiscard]] std::vector<Route> activity_routes();

}  // namespace sandfleet
