// E2B's API, over the same operations as the native one. docs/e2b.md says what it covers.
#pragma once

#include "api/common/call.hpp"

namespace sandfleet::e2b {

inline constexpr std::string_view kIdHeader = "E2b-Sandbox-Id";
inline constexpr std::string_view kPortHeader = "E2b-Sandbox-Port";
inline constexpr std::string_view kTokenHeader = "X-Access-Token";
inline constexpr std::string_view kTrafficTokenHeader = "E2B-Traffic-Access-Token";

// The ports of the services that E2B runs inside each sandbox. The adapter answers in their place.
inline constexpr int kEnvdPort = 49'983;
inline constexpr int kInterpreterPort = 49'999;

[[nodiscard]] bool is_for_adapter(const HttpExchange& exchange);

[[nodiscard]] std::unique_ptr<HttpHandler> make_adapter(ApiState& api);

}  // namespace sandfleet::e2b
