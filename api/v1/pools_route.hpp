#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> get_pools(Call& call);
[[nodiscard]] Task<HttpResponse> post_hint(Call& call);

}  // namespace sandfleet
