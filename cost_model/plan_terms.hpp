#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"
#include "cost_model/workload.hpp"

namespace sandfleet {

// The runs of a workload that have one size.
struct RunsOfSize {
  SandboxSize limits;  // What each may use, and so takes of a host.
  SandboxSize billed;  // What the cloud sells for it.
  double runs = 0;
  double seconds = 0;
};

// Means over runs of several sizes. As prices are linear in the size, a mean size gives their exact sum.
struct SizeMix {
  std::size_t sizes = 0;
  SandboxSize billed_while_busy;  // Weighted by time.
  SandboxSize billed_at_start;    // Weighted by runs.
  double slots_per_host = 0;
  double dispersion = 0;  // The variance of a run's part of a host, over the square of its mean.
};

// The prices and choices under which a workload is planned, each with where it came from.
struct PlanTerms {
  Quote vcpus{2};
  Quote memory_gib{4};
  std::string image;                // At the provider. Empty for one that is made to measure.
  std::optional<SizeMix> size_mix;  // If runs have their own sizes. `vcpus` and `memory_gib` are then means.

  CloudPrice cloud;  // Its first plan is the one held, and the rest are upgrades, cheapest first.
  HostOffer host;    // Its memory is what it offers to sandboxes.
  std::optional<Quote> given_slots_per_host;
  // How many times over the limits of a host's runs may add up to its memory and to its vCPUs. Most runs mostly wait.
  double memory_overcommit = 1;
  double vcpu_overcommit = 2;
  double most_slots_per_host = kNoLimit;
  Quote ops_usd_per_month{500};
  Quote committed_hosts;

  // False for the plain formula: busy time alone, no limits, and a cloud account beside any hosts.
  bool counts_overheads = true;
  Quote hit_target{0.99};
  std::optional<Quote> given_warm_sandboxes;
  double least_warm_sandboxes = 0;  // While there is no host.
  double most_warm_sandboxes = kNoLimit;

  [[nodiscard]] SandboxSize size() const { return {vcpus.value, memory_gib.value}; }
  [[nodiscard]] SandboxSize size_billed() const;
  [[nodiscard]] PoolGoal pool_goal() const;

  // The price of one cloud sandbox that is never stopped: while runs use it, and while it starts or waits for one.
  [[nodiscard]] double cloud_usd_per_month() const;
  [[nodiscard]] double unused_cloud_usd_per_month() const;

  [[nodiscard]] double host_upfront_usd_per_month() const { return host.upfront_usd.value / host.term_months.value; }
  [[nodiscard]] double host_usd_per_month() const;

  // How many runs with those limits a host holds at once: unless given, as many as fit in both its memory and its
  // vCPUs. It may be 0.
  [[nodiscard]] double slots_for(SandboxSize limits) const;
  [[nodiscard]] double slots_per_host() const;

  // Call it once the host is settled. Each size fits on the host, and some runs take time.
  void take_sizes(std::span<const RunsOfSize> sizes);

  // Keeps the plan of that name and its upgrades. False if there is none.
  bool hold_plan(const std::string& name);
};

// With the default host and plan.
[[nodiscard]] PlanTerms default_terms(const CloudPrice& cloud, const Catalogue& catalogue,
                                      const CostSettings& settings);

}  // namespace sandfleet
