#pragma once

#include "cli/config.hpp"
#include "cli/config_table.hpp"

namespace sandfleet {

// Reads `[placement]`, after all else.
// The same, were the first template free to leave for the first provider of the catalogue.
[[nodiscard]] PlanTerms terms_for_comparison(const Config& config);

void read_placement(ConfigTable table, Config& config);

// Sets `placement.clouds` from the templates, and from the host and the prices that `running` has.
void weigh_clouds(Config& config, const Config& running);

void read_budget(ConfigTable table, BudgetCaps& caps);

// The terms under which this config's daemon weighs a cloud against its host. `plan` starts from the same.
[[nodiscard]] PlanTerms live_terms(const Config& config, const std::vector<Template>& templates,
                                   const CloudPrice& cloud);

}  // namespace sandfleet
