#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> post_run(Call& call);

}  // namespace sandfleet
