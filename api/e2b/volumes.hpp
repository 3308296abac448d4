// E2B's two APIs for volumes: one takes an API key, and the one for a volume's content takes that volume's token.
#pragma once

#include "api/common/call.hpp"

namespace sandfleet::e2b {

inline constexpr std::string_view kVolumeContentRoot = "/volumecontent/";

[[nodiscard]] std::vector<Route> volume_routes();
[[nodiscard]] std::vector<Route> volume_content_routes();

// For a request below kVolumeContentRoot: the key that its token was issued to, as one of the volume's tenant. Throws
// Refused unless the token is that volume's.
[[nodiscard]] Caller holder_of_volume_token(const ApiState& api, const HttpExchange& exchange);

}  // namespace sandfleet::e2b
