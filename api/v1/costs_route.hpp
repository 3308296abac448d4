#pragma once

#include "api/common/call.hpp"

namespace sandfleet {

[[nodiscard]] Task<HttpResponse> get_costs(Call& call);

}  // namespace sandfleet
