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
  SandboxSize limits;  // What each run may use, and so takes of a host.
  SandboxSize billed;  // The size that the cloud bills for such a run.
  double runs = 0;
  double seconds = 0;
};

// Means over runs of several sizes. Prices are linear in the size, so the mean size gives the exact total.
struct SizeMix {
  std::size_t sizes = 0;
  SandboxSize billed_while_busy;  // Weighted by time.
  SandboxSize billed_at_start;    // Weighted by runs.
  double slots_per_host = 0;
  double dispersion = 0;  // The variance of the part of a host that a run takes, over the square of its mean.
};

// The prices and choices under which a workload is planned, each with where it came from.
struct PlanTerms {
  Quote vcpus{2};
  Quote memory_gib{4};
  std::string image;                // The provider's image. Empty for an image that is built to the run's size.
  std::optional<SizeMix> size_mix;  // Set if runs differ in size. `vcpus` and `memory_gib` are then means.

  CloudPrice cloud;  // Its first plan is the one that the account holds, and the rest are upgrades, cheapest first.
  HostType host;     // Its memory is only the part that sandboxes get.
  std::optional<Quote> given_slots_per_host;
  // How many times over the limits of a host's runs may add up to its memory and to its vCPUs. vCPUs are overcommitted
  // because most runs spend most of their time waiting.
  double memory_overcommit = 1;
  double vcpu_overcommit = 2;
  double most_slots_per_host = kNoLimit;
  Quote ops_usd_per_month{500};
  Quote committed_hosts;

  // False for the plain formula: busy time alone, no limits, and a cloud account beside any hosts.
  bool counts_overheads = true;
  Quote hit_target{0.99};
  std::optional<Quote> given_warm_sandboxes;
  double least_warm_sandboxes = 0;  // Applies only while there is no host.
  double most_warm_sandboxes = kNoLimit;

  [[nodiscard]] SandboxSize size() const { return {vcpus.value, memory_gib.value}; }
  [[nodiscard]] SandboxSize size_billed() const;
  [[nodiscard]] PoolGoal pool_goal() const;

  // The monthly price of one cloud sandbox that is never stopped: if it is busy, and if it is starting or idle. The two
  // differ only with a `size_mix`.
  [[nodiscard]] double cloud_usd_per_month() const;
  [[nodiscard]] double unused_cloud_usd_per_month() const;

  [[nodiscard]] double host_upfront_usd_per_month() const { return host.upfront_usd.value / host.term_months.value; }
  [[nodiscard]] double host_usd_per_month() const;

  // How many runs with those limits a host holds at once: `given_slots_per_host`, or as many as fit in both its memory
  // and its vCPUs. May be 0.
  [[nodiscard]] double slots_for(SandboxSize limits) const;
  [[nodiscard]] double slots_per_host() const;

  // Sets `size_mix`. Call it once `host` is final. Every size must fit on the host, and the runs' total time must be
  // above 0.
  void take_sizes(std::span<const RunsOfSize> sizes);

  // Makes the plan of that name the one held, and drops the cheaper plans. False if there is no such plan.
  bool hold_plan(const std::string& name);
};

// The terms for the catalogue's default host and the provider's default plan.
[[nodiscard]] PlanTerms default_terms(const CloudPrice& cloud, const Catalogue& catalogue,
                                      const CostSettings& settings);

}  // namespace sandfleet
