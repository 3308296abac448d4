#pragma once

#include <span>
#include <vector>

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[placement]`, after the templates, the host and the prices.
void read_placement(ConfigTable table, Config& config);

// Sets `placement.clouds` from the templates, and from the host and the prices that `running` has.
void weigh_clouds(Config& config, const Config& running);

void read_budget(ConfigTable table, BudgetCaps& caps);

// The templates that may run on the host or in a cloud.
[[nodiscard]] std::vector<Template> movable_templates(const Config& config);

// The terms under which a cloud is weighed against the config's host, by its daemon and by `plan` alike. Runs have
// the first template's size, or the default size if there is none.
[[nodiscard]] PlanTerms terms_for(const Config& config, std::span<const Template> templates, const CloudPrice& cloud);

// The daemon's terms. If no template may use a cloud: those of the first one, at the catalogue's first provider.
[[nodiscard]] PlanTerms terms_for_comparison(const Config& config);

}  // namespace sandfleet
