#pragma once

#include <memory>
#include <string>

#include "api/common/services.hpp"
#include "api/http/message.hpp"

namespace sandfleet {

// The server's one handler. It checks keys and serves the native routes, MCP and the dashboard from one route table,
// and passes E2B's requests to their adapter.
[[nodiscard]] std::unique_ptr<HttpHandler> make_routes(Services services, std::string admin_key);

}  // namespace sandfleet
