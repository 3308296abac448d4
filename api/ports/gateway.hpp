// The way in to the servers inside sandboxes. docs/ports.md describes it.
#pragma once

#include "api/common/call.hpp"
#include "api/ports/address.hpp"

namespace sandfleet::ports {

// As HttpHandler's two calls, for a request that has an Address.
[[nodiscard]] std::optional<HttpResponse> screen(ApiState& api, HttpExchange& exchange, Address address);
[[nodiscard]] Task<HttpResponse> handle(ApiState& api, HttpExchange& exchange, Address address);

}  // namespace sandfleet::ports
