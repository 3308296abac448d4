// The Model Context Protocol, over streamable HTTP. docs/mcp.md describes it.
#pragma once

#include "api/common/call.hpp"

namespace sandfleet::mcp {

[[nodiscard]] std::vector<Route> routes();

}  // namespace sandfleet::mcp
