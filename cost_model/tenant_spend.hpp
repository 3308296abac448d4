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

  // Charges for a `period` that is over: to the day and to the month only the part that lies in each.
  void add_late(const std::string& tenant, Period period, double usd_per_second) {
    for (Sums& sums : sums_) sums.usd[tenant] += sums.seconds_of(period) * usd_per_second;
  }

  // Undoes the charge for a `period` that has been added.
  void take_back(const std::string& tenant, Period period, double usd_per_second) {
    for (Sums& sums : sums_) {
      double& usd = sums.usd[tenant];
      usd = std::max(0.0, usd - (sums.seconds_of(period) * usd_per_second));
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

    [[nodiscard]] double seconds_of(Period other) const { return to_seconds(overlap(other, period).length()); }
  };

  Calendar calendar_;
  std::array<Sums, 2> sums_;
};

}  // namespace sandfleet
