#pragma once

#include "api/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> get_placement(Call& call);

}  // namespace sandfleet
