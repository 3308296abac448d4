#include "report/spend/charges.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sandfleet {
namespace {

using Category = FocusCharge::Category;

FocusCharge describe(const SpendReport& report, const GroupKey& key) {
  FocusCharge charge{.period = report.period_of(key), .provider = "sandfleet"};
  for (std::size_t index = 0; index < key.values.size(); ++index) {
    const std::string& dimension = report.query.group_by[index];
    const std::optional<std::string>& value = key.values[index];
    if (!value || time_unit_named(dimension)) continue;
    if (dimension == "backend") {
      charge.provider = *value;
    } else {
      (dimension == "tenant" ? charge.tenant : charge.tags[dimension]) = *value;
    }
  }
  return charge;
}

}  // namespace

std::vector<FocusCharge> charges_of(const SpendReport& report) {
  std::vector<FocusCharge> charges;
  for (const auto& [key, spend] : report.groups) {
    const FocusCharge common = describe(report, key);
    const auto add = [&](Category category, std::string description, double usd, std::optional<double> seconds = {}) {
      if (usd == 0 && seconds.value_or(0) == 0) return;
      FocusCharge& charge = charges.emplace_back(common);
      charge.category = category;
      charge.description = std::move(description);
      charge.usd = usd;
      charge.sandbox_seconds = seconds;
    };
    for (std::size_t state = 0; state < kStateNames.size(); ++state) {
      const auto [time, usd] = spend.usage.states.at(state);
      add(Category::usage, fmt::format("Sandboxes, {}", kStateNames.at(state)), usd, to_seconds(time));
    }
    add(Category::usage, "Snapshots", spend.snapshots_usd);
    add(Category::usage, "Volumes", spend.volumes_usd);
    add(Category::purchase, "Unused host capacity", spend.unused_host_usd);
    add(Category::purchase, "Plan fees", spend.fees_usd);
    add(Category::purchase, "Operations", spend.operations_usd);
    add(Category::adjustment, "Adjustments", spend.adjustments_usd);
  }
  return charges;
}

SpendQuery for_charges(const SpendQuery& query) {
  std::vector<std::string> dimensions = query.group_by;
  if (!query.usage.unit) dimensions.emplace_back("day");
  if (std::ranges::count(dimensions, "backend") == 0) dimensions.emplace_back("backend");
  return query.regrouped(dimensions);
}

}  // namespace sandfleet
