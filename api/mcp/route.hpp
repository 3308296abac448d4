// The Model Context Protocol, over streamable HTTP. docs/mcp.md describes it.
#pragma once

#include "api/call.hpp"

namespace sandfleet {

[[nodiscard]] std::vector<Route> mcp_routes();

}  // namespace sandfleet
