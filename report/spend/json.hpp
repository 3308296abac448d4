#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "report/spend/forecast.hpp"
#include "report/spend/reconcile.hpp"
#include "report/spend/spend.hpp"

namespace sandfleet {

[[nodiscard]] nlohmann::ordered_json spend_json(const SpendReport& report,
                                                const std::optional<SpendForecast>& forecast);
[[nodiscard]] nlohmann::ordered_json reconciliation_json(const Reconciliation& reconciliation);

}  // namespace sandfleet
