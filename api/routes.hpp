#pragma once

#include <memory>
#include <string>

#include "api/common/services.hpp"
#include "api/http/message.hpp"

namespace sandfleet {

// The native API: its route table, and who may call what.
[[nodiscard]] std::unique_ptr<HttpHandler> make_routes(Services services, std::string admin_key);

}  // namespace sandfleet
