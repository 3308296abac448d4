#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "core/calendar.hpp"
#include "core/sandbox.hpp"

namespace sandfleet {

struct BudgetCaps {
  std::optional<double> usd_per_day;
  std::optional<double> usd_per_month;
};

// Caps what all clouds together may cost in a day and in a month. The daemon has one for its whole life, which the
// cloud sites share.
//
// Until a sandbox's end is settled, the most that it could cost is reserved. What it could cost after midnight counts
// today as well, so that no day or month begins over its cap.
class Budget {
 public:
  struct Charge {
    Period period;
    double usd_per_second = 0;
  };

  // The spending of one day or month, beside its cap.
  struct Balance {
    TimeUnit unit = TimeUnit::day;
    Period period;
    std::optional<double> cap_usd;
    double spent_usd = 0;
    double reserved_usd = 0;
  };

  Budget(Calendar calendar, BudgetCaps caps, WallTime now, double usd_today, double usd_this_month);

  void set_caps(BudgetCaps caps) { caps_ = caps; }

  // Returns the day's figures, then the month's.
  [[nodiscard]] std::array<Balance, 2> balances(WallTime now) const;

  // The day or month whose cap would be passed by spending `usd` more. The month, if both would.
  [[nodiscard]] std::optional<Balance> cap_passed_by(double usd, WallTime now) const;

  // Sets or replaces the sandbox's reservation, even beyond the caps. If the cost can still be avoided, ask
  // `cap_passed_by` first.
  void reserve(SandboxId id, Charge most);

  // Replaces the sandbox's reservation by its real cost. `rounding_usd`, for the billing increment, counts at the
  // sandbox's end.
  void settle(SandboxId id, Charge real, double rounding_usd, WallTime now);

  // For a sandbox that was not found at the provider, but may yet appear. Its reservation stands until the reserved
  // period is over, and is then dropped.
  void let_lapse(SandboxId id, WallTime now);

 private:
  struct Reservation {
    Charge most;
    bool lapses = false;
  };

  [[nodiscard]] Balance settled_at(const Balance& known, WallTime now) const;

  Calendar calendar_;
  BudgetCaps caps_;
  std::array<Balance, 2> settled_;
  std::unordered_map<SandboxId, Reservation> reservations_;
};

}  // namespace sandfleet
