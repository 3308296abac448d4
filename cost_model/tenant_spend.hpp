#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "core/calendar.hpp"

namespace sandfleet {

// What each tenant has spent in the current day and month, for the tenants' budgets. The Meter owns one for
// the daemon's life, and starts it from the ledger's sums.
class TenantSpend {
 public:
  using UsdByTenant = std::map<std::string, double>;

  struct Total {
    Period period;
    double usd = 0;
  };

  TenantSpend(Calendar calendar, WallTime now, UsdByTenant today, UsdByTenant this_month)
      : calendar_(calendar),
        sums_{{{TimeUnit::day, calendar.period_of(now, TimeUnit::day), std::move(today)},
               {TimeUnit::month, calendar.period_of(now, TimeUnit::month), std::move(this_month)}}} {}

  void add(const std::string& tenant, double usd, WallTime now) {
    for (Sums& sums : sums_) {
      if (now >= sums.period.end) sums = {sums.unit, calendar_.period_of(now, sums.unit)};
      sums.usd[tenant] += usd;
    }
  }

  // Undoes the charge for a `period` that has been added.
  void take_back(const std::string& tenant, Period period, double usd_per_second) {
    for (Sums& sums : sums_) {
      double& usd = sums.usd[tenant];
      usd = std::max(0.0, usd - (to_seconds(overlap(period, sums.period).length()) * usd_per_second));
    }
  }

  [[nodiscard]] Total of(const std::string& tenant, TimeUnit unit, WallTime now) const {
    const Sums& sums = unit == TimeUnit::day ? sums_[0] : sums_[1];
    if (now >= sums.period.end) return {calendar_.period_of(now, unit)};
    return {sums.period, sums.usd.contains(tenant) ? sums.usd.at(tenant) : 0};
  }

 private:
  struct Sums {
    TimeUnit unit;
    Period period;
    UsdByTenant usd;
  };

  Calendar calendar_;
  std::array<Sums, 2> sums_;
};

}  // namespace sandfleet
