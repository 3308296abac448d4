#include "scheduler/tenants.hpp"

#include <fmt/format.h>

#include <cmath>

namespace sandfleet {

const TenantLimits& Tenants::limits_of(const std::string& tenant) const {
  static const TenantLimits none;
  if (const auto found = settings_.named.find(tenant); found != settings_.named.end()) return found->second;
  return tenant == kOperator ? none : settings_.others;
}

const std::shared_ptr<Tenants::Use>& Tenants::use_of(const std::string& tenant) {
  std::shared_ptr<Use>& use = uses_[tenant];
  if (!use) use = std::make_shared<Use>(Use{.tokens = kNoLimit});
  return use;
}

OrRefusal<void> Tenants::count_request(const std::string& tenant) {
  const TenantLimits& limits = limits_of(tenant);
  if (!limits.requests_per_second) return {};
  const double rate = *limits.requests_per_second;
  Use& use = *use_of(tenant);
  const Instant now = clock_.now();
  use.tokens = std::min(limits.burst, use.tokens + (rate * to_seconds(now - std::exchange(use.refilled, now))));
  if (use.tokens >= 1) {
    --use.tokens;
    return {};
  }
  return refuse(RefusalCode::rate_limited,
                fmt::format("tenant {} may make {:g} requests a second (requests_per_s)", tenant, rate),
                static_cast<int>(std::ceil((1 - use.tokens) / rate)));
}

OrRefusal<void> Tenants::check_template(const std::string& tenant, const std::string& template_name) const {
  const auto& allowed = limits_of(tenant).templates;
  if (!allowed || std::ranges::count(*allowed, template_name) > 0) return {};
  return refuse(RefusalCode::forbidden, fmt::format("tenant {} may not use template {:.100}; it may use: {}", tenant,
                                                    template_name, fmt::join(*allowed, ", ")));
}

OrRefusal<void> Tenants::check_budget(const std::string& tenant) const {
  const BudgetCaps& caps = limits_of(tenant).budget;
  for (const auto& [unit, cap] : {std::pair{TimeUnit::month, caps.usd_per_month}, {TimeUnit::day, caps.usd_per_day}}) {
    if (!cap) continue;
    const WallTime now = clock_.wall_time();
    const TenantSpend::Total spent = meter_.tenant_spend().of(tenant, unit, now);
    if (spent.usd < *cap) continue;
    const char* period = unit == TimeUnit::day ? "day" : "month";
    return refuse(RefusalCode::budget_exhausted,
                  fmt::format("tenant {0} has spent its ${1:g} for the {2} (budget_usd_per_{2})", tenant, *cap, period),
                  whole_seconds(spent.period.end - now));
  }
  return {};
}

int Tenants::believe_hint(const std::string& tenant, int runs, Duration within) {
  const std::optional<int> most = limits_of(tenant).concurrency;
  if (!most) return runs;
  Use& use = *use_of(tenant);
  if (clock_.now() >= use.hints_lapse) use.hinted = 0;
  const int believed = std::min(runs, *most - use.hinted);
  if (believed <= 0) return 0;
  use.hinted += believed;
  use.hints_lapse = std::max(use.hints_lapse, clock_.now() + within);
  return believed;
}

OrRefusal<Tenants::Place> Tenants::admit(const std::string& tenant) {
  if (auto within = check_budget(tenant); !within) return tl::make_unexpected(std::move(within.error()));
  const std::shared_ptr<Use>& use = use_of(tenant);
  if (const std::optional<int> most = limits_of(tenant).concurrency; most && use->admitted >= *most) {
    return refuse(
        RefusalCode::limit_reached,
        fmt::format("tenant {} has its {} runs, calls and sandboxes under way (max_concurrent)", tenant, *most), 1);
  }
  ++use->admitted;
  use->hinted = std::max(0, use->hinted - 1);
  return Place(use.get(), [use](Use* /*same*/) { --use->admitted; });
}

}  // namespace sandfleet
