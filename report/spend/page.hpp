#pragma once

#include <optional>

#include "cost_model/plan_terms.hpp"
#include "report/document.hpp"
#include "report/spend/forecast.hpp"
#include "report/spend/spend.hpp"

namespace sandfleet {

// The cost report as people read it. It asks the ledgers again for the spend over time.
[[nodiscard]] Document spend_document(Ledgers ledgers, const SpendReport& report,
                                      const std::optional<SpendForecast>& forecast, const PlanTerms& terms);

}  // namespace sandfleet
