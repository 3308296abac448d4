#pragma once

#include "report/document.hpp"
#include "report/plan/answer.hpp"

namespace sandfleet {

[[nodiscard]] Chart cost_against_volume(const PlanQuestion& question, const PlanResult& result);

// These two need a question with a volume.
[[nodiscard]] Chart spend_ahead(const PlanAnswer& answer);
[[nodiscard]] Chart busy_against_idle(const PlanAnswer& answer);

// Needs a question with a trace.
[[nodiscard]] Chart runs_over_time(const PlanAnswer& answer);

}  // namespace sandfleet
