#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// The page and its parts. They have no data, which the page asks the API for with a key.
[[nodiscard]] std::vector<Route> dashboard_routes();

}  // namespace sandfleet
