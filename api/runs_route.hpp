#pragma once

#include "api/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> post_run(Call& call);

}  // namespace sandfleet
