#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// The dashboard's page, style and script. They hold no data, and so need no key: the script asks the API with a key.
[[nodiscard]] std::vector<Route> dashboard_routes();

}  // namespace sandfleet
