#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

// The native routes that create, list and delete volumes. Those for their files are with a sandbox's, in `file_routes`.
[[nodiscard]] std::vector<Route> volume_routes();

}  // namespace sandfleet
