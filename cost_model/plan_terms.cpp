#include "cost_model/plan_terms.hpp"

#include <algorithm>
#include <cmath>

namespace sandfleet {

double PlanTerms::cloud_usd_per_month() const { return cloud.usd_per_second(size()) * to_seconds(kPriceMonth); }

double PlanTerms::host_usd_per_month() const {
  return (host.usd_per_hour.value * to_seconds(kPriceMonth) / 3600) + host_upfront_usd_per_month();
}

double PlanTerms::slots_per_host() const {
  if (given_slots_per_host) return given_slots_per_host->value;
  constexpr double kSlack = 1e-9;  // 0.6 / 0.2 is a little under 3.
  const double fit = lease_gib_per_host
                         ? *lease_gib_per_host / memory_gib.value
                         : std::min(host.memory_gib.value / memory_gib.value, 2 * host.vcpus.value / vcpus.value);
  return std::min(most_slots_per_host, std::floor(fit + kSlack));
}

bool PlanTerms::hold_plan(const std::string& name) {
  std::vector<CloudPlan>& plans = cloud.plans;
  std::ranges::stable_sort(plans, {}, [](const CloudPlan& plan) { return plan.usd_per_month.value; });
  const auto held = std::ranges::find(plans, name, &CloudPlan::name);
  if (held == plans.end()) return false;
  plans.erase(plans.begin(), held);
  return true;
}

PlanTerms default_terms(const CloudPrice& cloud, const Catalogue& catalogue, const CostSettings& settings) {
  PlanTerms terms{.cloud = cloud, .host = catalogue.hosts.front()};
  terms.hold_plan(cloud.default_plan);
  if (settings.ops_usd_per_month) terms.ops_usd_per_month = {*settings.ops_usd_per_month, {"config"}};
  return terms;
}

}  // namespace sandfleet
