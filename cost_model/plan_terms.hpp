#pragma once

#include <optional>
#include <string>

#include "cost_model/catalogue.hpp"
#include "cost_model/cost_settings.hpp"

namespace sandfleet {

// The prices and choices under which a workload is planned, each with where it came from.
struct PlanTerms {
  Quote vcpus{2};
  Quote memory_gib{4};

  CloudPrice cloud;  // Its first plan is the one held, and the rest are upgrades, cheapest first.
  HostOffer host;
  std::optional<Quote> given_slots_per_host;
  // What a config says of its host: the memory that leases' limits may add up to, and a cap on their number.
  std::optional<double> lease_gib_per_host;
  double most_slots_per_host = kNoLimit;
  Quote ops_usd_per_month{500};
  Quote committed_hosts;

  // Start-up time, billing increments, idle warm cloud sandboxes, and an upgrade for a limit that would be exceeded.
  bool counts_overheads = false;
  Quote hit_target{0.99};
  std::optional<Quote> given_warm_sandboxes;
  double least_warm_sandboxes = 0;  // While there is no host.
  double most_warm_sandboxes = kNoLimit;

  [[nodiscard]] SandboxSize size() const { return {vcpus.value, memory_gib.value}; }
  [[nodiscard]] double cloud_usd_per_month() const;  // Of one sandbox that is never stopped.
  [[nodiscard]] double host_upfront_usd_per_month() const { return host.upfront_usd.value / host.term_months.value; }
  [[nodiscard]] double host_usd_per_month() const;

  // Unless given: as many as fit in its memory, and in twice its vCPUs, since sandboxes mostly wait. It may be 0.
  [[nodiscard]] double slots_per_host() const;

  // Keeps the plan of that name and its upgrades. False if there is none.
  bool hold_plan(const std::string& name);
};

// With the default host and plan.
[[nodiscard]] PlanTerms default_terms(const CloudPrice& cloud, const Catalogue& catalogue,
                                      const CostSettings& settings);

}  // namespace sandfleet
