#pragma once

#include <nlohmann/json_fwd.hpp>

#include "report/plan/answer.hpp"

namespace sandfleet {

[[nodiscard]] nlohmann::ordered_json plan_json(const PlanAnswer& answer);

}  // namespace sandfleet
