#pragma once

#include <span>
#include <vector>

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[placement]`, after the templates, the host and the prices.
void read_placement(ConfigTable table, Config& config);

// Sets `config.placement.clouds`, the terms of each cloud that a template may move to. The host and the prices come
// from `running`, because a reload does not change them.
void weigh_clouds(Config& config, const Config& running);

void read_budget(ConfigTable table, BudgetCaps& caps);

// The templates that may run on the host or in a cloud.
[[nodiscard]] std::vector<Template> movable_templates(const Config& config);

// The terms under which a cloud is compared with the config's host, by the daemon and by `plan` alike. Runs have the
// first template's size, or the default size if there is no template.
[[nodiscard]] PlanTerms terms_for(const Config& config, std::span<const Template> templates, const CloudPrice& cloud);

// The terms of the daemon's cheapest cloud. If no template may move to a cloud, those of the first template at the
// catalogue's first provider.
[[nodiscard]] PlanTerms terms_for_comparison(const Config& config);

}  // namespace sandfleet
