#include "cost_model/plan_terms.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "cost_model/sandbox_memory.hpp"

namespace sandfleet {

SandboxSize PlanTerms::size_billed() const {
  return size_mix ? size_mix->billed_while_busy : cloud.size_billed(size(), image);
}

PoolGoal PlanTerms::pool_goal() const {
  return {1 - hit_target.value, cloud.cold_start_s.value, std::min(least_warm_sandboxes, most_warm_sandboxes),
          most_warm_sandboxes};
}

double PlanTerms::cloud_usd_per_month() const { return cloud.rate_of(size_billed()) * to_seconds(kPriceMonth); }

double PlanTerms::unused_cloud_usd_per_month() const {
  return size_mix ? cloud.rate_of(size_mix->billed_at_start) * to_seconds(kPriceMonth) : cloud_usd_per_month();
}

double PlanTerms::host_usd_per_month() const {
  return (host.usd_per_hour.value * to_seconds(kPriceMonth) / 3600) + host_upfront_usd_per_month();
}

double PlanTerms::slots_for(SandboxSize limits) const {
  if (given_slots_per_host) return given_slots_per_host->value;
  constexpr double kSlack = 1e-6;  // 0.6 / 0.2 is a little under 3, and a trace's sizes have 7 digits.
  const double fit = std::min(memory_overcommit * host.memory_gib.value / limits.memory_gib,
                              vcpu_overcommit * host.vcpus.value / limits.vcpus);
  return std::min(most_slots_per_host, std::floor(fit * (1 + kSlack)));
}

double PlanTerms::slots_per_host() const { return size_mix ? size_mix->slots_per_host : slots_for(size()); }

void PlanTerms::take_sizes(std::span<const RunsOfSize> sizes) {
  RunsOfSize all;
  std::set<std::pair<double, double>> distinct;
  for (const RunsOfSize& each : sizes) {
    distinct.emplace(each.limits.vcpus, each.limits.memory_gib);
    all.runs += each.runs;
    all.seconds += each.seconds;
  }
  SizeMix mix{.sizes = distinct.size()};
  double part_of_host = 0;
  double part_squared = 0;
  for (const RunsOfSize& each : sizes) {
    const double time_share = each.seconds / all.seconds;
    all.limits.add(each.limits, time_share);
    mix.billed_while_busy.add(each.billed, time_share);
    mix.billed_at_start.add(each.billed, each.runs / all.runs);
    const double part = 1 / slots_for(each.limits);
    part_of_host += time_share * part;
    part_squared += time_share * part * part;
  }
  // Rounded, so that runs which all take the same part of a host give a whole number of slots.
  mix.slots_per_host = std::round(1e6 / part_of_host) / 1e6;
  mix.dispersion = std::round(1e6 * ((part_squared / (part_of_host * part_of_host)) - 1)) / 1e6;
  vcpus.value = all.limits.vcpus;
  memory_gib.value = all.limits.memory_gib;
  size_mix = mix;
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
  PlanTerms terms{.cloud = cloud, .host = offered_to_sandboxes(catalogue.hosts.front())};
  terms.hold_plan(cloud.default_plan);
  if (settings.ops_usd_per_month) terms.ops_usd_per_month = {*settings.ops_usd_per_month, {"config"}};
  return terms;
}

}  // namespace sandfleet
