#pragma once

#include "api/http.hpp"
#include "api/metrics.hpp"
#include "async/workers.hpp"
#include "scheduler/run.hpp"

namespace sandfleet {

// POST /v1/runs
[[nodiscard]] Task<HttpResponse> post_run(HttpExchange& exchange, RunService& runs, Metrics& metrics, Workers& workers);

}  // namespace sandfleet
