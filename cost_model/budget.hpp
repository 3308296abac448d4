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

// What the clouds may cost together. A sandbox counts for all that it could cost until its end is settled, and what it
// could cost after midnight counts today as well, so that no day or month begins over its cap.
class Budget {
 public:
  struct Charge {
    Period period;
    double usd_per_second = 0;
  };

  struct Standing {
    TimeUnit unit = TimeUnit::day;
    Period period;
    std::optional<double> cap_usd;
    double spent_usd = 0;
    double reserved_usd = 0;
  };

  Budget(Calendar calendar, BudgetCaps caps, WallTime now, double usd_today, double usd_this_month);

  void set_caps(BudgetCaps caps) { caps_ = caps; }

  // The day's, then the month's.
  [[nodiscard]] std::array<Standing, 2> standing(WallTime now) const;

  // The cap that so much more would pass, the month's before the day's.
  [[nodiscard]] std::optional<Standing> cap_passed_by(double usd, WallTime now) const;

  // Replaces the sandbox's reservation, whatever the caps. Ask `cap_passed_by` first if it can still be avoided.
  void reserve(SandboxId id, Charge most);

  // Replaces it by what it really cost. `rounding_usd` falls at the end.
  void settle(SandboxId id, Charge real, double rounding_usd, WallTime now);

  // For one that was not found, but may yet appear: the reservation stands until its period is over.
  void let_lapse(SandboxId id, WallTime now);

 private:
  struct Reservation {
    Charge most;
    bool lapses = false;
  };

  [[nodiscard]] Standing settled_at(const Standing& known, WallTime now) const;

  Calendar calendar_;
  BudgetCaps caps_;
  std::array<Standing, 2> settled_;
  std::unordered_map<SandboxId, Reservation> reservations_;
};

}  // namespace sandfleet
