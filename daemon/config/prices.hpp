#pragma once

#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

[[nodiscard]] CostSettings read_costs(ConfigTable table);

// The built-in catalogue with the file's `[prices]` laid over it.
[[nodiscard]] Catalogue read_prices(ConfigTable table);

}  // namespace sandfleet
