#pragma once

#include <map>
#include <memory>

#include "scheduler/meter.hpp"
#include "scheduler/settings.hpp"

namespace sandfleet {

// What each tenant is using, against its limits.
class Tenants {
 public:
  struct Use {
    int admitted = 0;
    int waiting = 0;  // Of those, for a sandbox.
    std::int64_t waiting_bytes = 0;
    std::uint64_t last_served = 0;
    double tokens = 0;
    Instant refilled;
    int hinted = 0;
    Instant hints_lapse;
  };

  // One of a tenant's places for work under way. The last copy frees it.
  using Place = std::shared_ptr<Use>;

  Tenants(Clock& clock, Meter& meter, TenantSettings settings)
      : clock_(clock), meter_(meter), settings_(std::move(settings)) {}

  void reload(TenantSettings settings) { settings_ = std::move(settings); }

  [[nodiscard]] const TenantLimits& limits_of(const std::string& tenant) const;

  // Counts one against its rate.
  [[nodiscard]] OrRefusal<void> count_request(const std::string& tenant);
  [[nodiscard]] OrRefusal<void> check_template(const std::string& tenant, const std::string& template_name) const;
  [[nodiscard]] OrRefusal<void> check_budget(const std::string& tenant) const;

  // How many of the runs that it announces count: no more than it could have under way.
  [[nodiscard]] int believe_hint(const std::string& tenant, int runs, Duration within);

  // By its concurrency and its budget.
  [[nodiscard]] OrRefusal<Place> admit(const std::string& tenant);

 private:
  const std::shared_ptr<Use>& use_of(const std::string& tenant);

  Clock& clock_;
  Meter& meter_;
  TenantSettings settings_;
  std::map<std::string, std::shared_ptr<Use>> uses_;
};

}  // namespace sandfleet
