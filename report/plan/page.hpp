#pragma once

#include "report/document.hpp"
#include "report/plan/answer.hpp"

namespace sandfleet {

// The plan as people read it.
[[nodiscard]] Document plan_document(const PlanAnswer& answer);

}  // namespace sandfleet
