#pragma once

#include "cli/config.hpp"
#include "cli/config_table.hpp"

namespace sandfleet {

// Reads `[placement]`, after all else.
void read_placement(ConfigTable table, Config& config);

void read_budget(ConfigTable table, BudgetCaps& caps);

// The terms under which this config's daemon weighs a cloud against its host. `plan` starts from the same.
[[nodiscard]] PlanTerms live_terms(const Config& config, const CloudPrice& cloud);

}  // namespace sandfleet
