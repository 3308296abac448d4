#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<Route> tools_routes();

}  // namespace sandfleet
