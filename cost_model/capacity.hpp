// The monthly cost of a workload by the number of hosts, and where it is least. docs/cost-model.md explains it.
#pragma once

#include <optional>
#include <vector>

#include "cost_model/plan_terms.hpp"
#include "cost_model/workload.hpp"

namespace sandfleet {

// The least limits that a cloud account must have, so that at most kMayWait of the runs wait and none is cut short.
struct CloudNeeds {
  double sandboxes = 0;
  double creates = 0;
  double lifetime_s = 0;
};

// A limit of a cloud plan that is too low for a workload.
struct ExceededLimit {
  enum class Limit : std::uint8_t { sandboxes, vcpus, memory_gib, creates, lifetime_s };

  Limit limit;
  double needed = 0;
  double allowed = 0;
};

[[nodiscard]] std::vector<ExceededLimit> limits_exceeded(const CloudNeeds& needs, const CloudPlan& plan,
                                                         const PlanTerms& terms);

// One way to do the work: some hosts, a cloud, or both. Amounts are for a month.
struct Deployment {
  double hosts = 0;
  double overflow_share = 0;          // The share of the sandbox time that goes to the cloud.
  std::optional<double> utilisation;  // Of the hosts' slots.
  double warm_sandboxes = 0;          // In the cloud, on average.
  CloudNeeds needs;
  std::optional<std::size_t> plan;  // An index into the terms' plans. Nothing if there is no cloud account.
  bool is_feasible = true;          // False if `needs` is past the limits of every plan.

  // Mean numbers of sandboxes that the cloud bills for.
  double cloud_busy = 0;
  double cloud_starting = 0;  // Includes the rounding up to a billing increment.
  double cloud_idle = 0;

  double hosts_usd = 0;
  double operations_usd = 0;
  double cloud_busy_usd = 0;
  double cloud_starting_usd = 0;
  double cloud_idle_usd = 0;
  double fee_usd = 0;

  [[nodiscard]] double own_usd() const { return hosts_usd + operations_usd; }
  [[nodiscard]] double cloud_usd() const { return cloud_busy_usd + cloud_starting_usd + cloud_idle_usd + fee_usd; }
  [[nodiscard]] double usd() const { return own_usd() + cloud_usd(); }
};

// The deployment with `hosts` hosts, and the cloud for what overflows them.
[[nodiscard]] Deployment with_hosts(const Workload& work, const PlanTerms& terms, double hosts);

// The fewest hosts that leave at most 1% of runs waiting, with no cloud account.
[[nodiscard]] Deployment all_local(const Workload& work, const PlanTerms& terms);

// The cheapest of all the deployments that can be carried out. A tie goes to the cloud.
[[nodiscard]] Deployment cheapest_option(const Workload& work, const PlanTerms& terms);

// The least volume at which the cheapest option would have a host, if none were committed. Nothing if no volume within
// kMostLoad and kMostRunsPerDay does.
[[nodiscard]] std::optional<double> break_even_runs_per_day(const Workload& work, PlanTerms terms);

}  // namespace sandfleet
