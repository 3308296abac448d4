// E2B's API, over the same operations as the native one. docs/e2b.md says what it covers.
#pragma once

#include "api/common/call.hpp"

namespace sandfleet::e2b {

[[nodiscard]] bool is_for_adapter(const HttpExchange& exchange);

[[nodiscard]] std::unique_ptr<HttpHandler> make_adapter(ApiState& api);

}  // namespace sandfleet::e2b
