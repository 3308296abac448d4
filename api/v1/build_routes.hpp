// The native routes under /v1/builds and /v1/templates. docs/builds.md describes them.
#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<Route> build_routes();

}  // namespace sandfleet
