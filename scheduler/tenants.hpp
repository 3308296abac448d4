#pragma once

#include <map>
#include <memory>

#include "async/clock.hpp"
#include "core/outcome.hpp"
#include "core/sandbox.hpp"
#include "cost_model/tenant_spend.hpp"
#include "pool/tenant_demand.hpp"
#include "scheduler/settings.hpp"

namespace sandfleet {

// Holds each tenant to its limits on rate, concurrency, budget and templates. The scheduler owns it.
class Tenants {
 public:
  // What one tenant is using.
  struct Counters {
    TenantId id = kNoTenant;
    int admitted = 0;  // Runs, tool calls and long-lived sandboxes under way.
    int waiting = 0;   // The part of `admitted` that is in the wait queue.
    std::int64_t waiting_bytes = 0;
    std::uint64_t last_served = 0;  // The wait queue's count of grants, as of this tenant's last.
    double tokens = 0;              // The token bucket of its request rate.
    Instant refilled;
    int hinted = 0;  // Runs that it has announced and not yet sent.
    Instant hints_lapse;
  };

  // Counts against a tenant's concurrency until its last copy is dropped.
  using Slot = std::shared_ptr<Counters>;

  // `spend` and `settings` must outlive this object. The settings may change on a reload.
  Tenants(Clock& clock, const TenantSpend& spend, const TenantSettings& settings)
      : clock_(clock), spend_(spend), settings_(settings) {}

  [[nodiscard]] const TenantLimits& limits_of(const std::string& tenant) const;

  // A small number that stands for the tenant for as long as the daemon runs.
  [[nodiscard]] TenantId id_of(const std::string& tenant) { return counters_of(tenant)->id; }

  // Counts one request against the tenant's rate.
  [[nodiscard]] OrRefusal<void> count_request(const std::string& tenant);
  [[nodiscard]] OrRefusal<void> check_template(const std::string& tenant, const std::string& template_name) const;
  [[nodiscard]] OrRefusal<void> check_budget(const std::string& tenant) const;

  // How many of the runs that the tenant announces are believed: no more than it could have under way.
  [[nodiscard]] int believe_hint(const std::string& tenant, int runs, Duration within);

  // Refuses if the tenant is at its limit on concurrency, or has spent its budget.
  [[nodiscard]] OrRefusal<Slot> admit(const std::string& tenant);
  // For work that an earlier daemon has admitted, and which no limit refuses now.
  [[nodiscard]] Slot take_slot(const std::string& tenant);

 private:
  const std::shared_ptr<Counters>& counters_of(const std::string& tenant);

  Clock& clock_;
  const TenantSpend& spend_;
  const TenantSettings& settings_;
  std::map<std::string, std::shared_ptr<Counters>> counters_;
};

}  // namespace sandfleet
