#pragma once

#include "api/http.hpp"
#include "api/services.hpp"
#include "async/workers.hpp"

namespace sandfleet {

// GET /v1/costs. `reader` is where the ledger is read and the reply is made.
[[nodiscard]] Task<HttpResponse> get_costs(HttpExchange& exchange, const Services& services, Workers& reader);

}  // namespace sandfleet
