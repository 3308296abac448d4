#include "scheduler/tenants.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace sandfleet {

const TenantLimits& Tenants::limits_of(const std::string& tenant) const {
  static const TenantLimits none;
  if (const auto found = settings_.named.find(tenant); found != settings_.named.end()) return found->second;
  return tenant == kOperator ? none : settings_.others;
}

const std::shared_ptr<Tenants::Counters>& Tenants::counters_of(const std::string& tenant) {
  std::shared_ptr<Counters>& counters = counters_[tenant];
  if (!counters)
    counters = std::make_shared<Counters>(Counters{.id = static_cast<TenantId>(counters_.size()), .tokens = kNoLimit});
  return counters;
}

OrRefusal<void> Tenants::count_request(const std::string& tenant) {
  const TenantLimits& limits = limits_of(tenant);
  if (!limits.requests_per_second) return {};
  const double rate = *limits.requests_per_second;
  Counters& counters = *counters_of(tenant);
  const Instant now = clock_.now();
  counters.tokens =
      std::min(limits.burst, counters.tokens + (rate * to_seconds(now - std::exchange(counters.refilled, now))));
  if (counters.tokens >= 1) {
    --counters.tokens;
    return {};
  }
  return refuse(RefusalCode::rate_limited,
                fmt::format("tenant {} may make {:g} requests a second (requests_per_s)", tenant, rate),
                static_cast<int>(std::ceil((1 - counters.tokens) / rate)));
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
    const TenantSpend::Total spent = spend_.of(tenant, unit, now);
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
  Counters& counters = *counters_of(tenant);
  if (clock_.now() >= counters.hints_lapse) counters.hinted = 0;
  const int believed = std::min(runs, *most - counters.hinted);
  if (believed <= 0) return 0;
  counters.hinted += believed;
  counters.hints_lapse = std::max(counters.hints_lapse, clock_.now() + within);
  return believed;
}

OrRefusal<Tenants::Slot> Tenants::admit(const std::string& tenant) {
  if (auto within = check_budget(tenant); !within) return tl::make_unexpected(std::move(within.error()));
  const std::shared_ptr<Counters>& counters = counters_of(tenant);
  if (const std::optional<int> most = limits_of(tenant).concurrency; most && counters->admitted >= *most) {
    return refuse(
        RefusalCode::limit_reached,
        fmt::format("tenant {} has its {} runs, calls and sandboxes under way (max_concurrent)", tenant, *most), 1);
  }
  counters->hinted = std::max(0, counters->hinted - 1);
  return take_slot(tenant);
}

Tenants::Slot Tenants::take_slot(const std::string& tenant) {
  const std::shared_ptr<Counters>& counters = counters_of(tenant);
  ++counters->admitted;
  return {counters.get(), [counters](Counters* /*same*/) { --counters->admitted; }};
}

}  // namespace sandfleet
