#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> get_placement(Call& call);

}  // namespace sandfleet
