#include "cost_model/budget.hpp"

#include <ranges>

namespace sandfleet {
namespace {

double usd_within(const Budget::Charge& charge, Period window) {
  return to_seconds(overlap(charge.period, window).length()) * charge.usd_per_second;
}

}  // namespace

Budget::Budget(Calendar calendar, BudgetCaps caps, WallTime now, double usd_today, double usd_this_month)
    : calendar_(calendar),
      caps_(caps),
      settled_{{{TimeUnit::day, calendar.period_of(now, TimeUnit::day), {}, usd_today},
                {TimeUnit::month, calendar.period_of(now, TimeUnit::month), {}, usd_this_month}}} {}

// Returns `known`, or an empty day or month if `known` is over. A clock that is set back opens no new period.
Budget::Balance Budget::settled_at(const Balance& known, WallTime now) const {
  return now < known.period.end ? known : Balance{known.unit, calendar_.period_of(now, known.unit)};
}

std::array<Budget::Balance, 2> Budget::balances(WallTime now) const {
  std::array<Balance, 2> both{settled_at(settled_[0], now), settled_at(settled_[1], now)};
  both[0].cap_usd = caps_.usd_per_day;
  both[1].cap_usd = caps_.usd_per_month;
  for (const auto& [id, reservation] : reservations_) {
    const auto& [most, lapses] = reservation;
    if (lapses && now >= most.period.end) continue;
    for (Balance& each : both) {
      const WallTime from = std::min(now, each.period.start);
      const double so_far = lapses ? 0 : usd_within(most, {from, now});
      each.spent_usd += so_far;
      each.reserved_usd += usd_within(most, {from, WallTime::max()}) - so_far;
    }
  }
  return both;
}

std::optional<Budget::Balance> Budget::cap_passed_by(double usd, WallTime now) const {
  if (!caps_.usd_per_day && !caps_.usd_per_month) return std::nullopt;
  const std::array<Balance, 2> both = balances(now);
  for (const Balance& each : both | std::views::reverse) {
    if (each.cap_usd && each.spent_usd + each.reserved_usd + usd > *each.cap_usd) return each;
  }
  return std::nullopt;
}

void Budget::reserve(SandboxId id, Charge most) { reservations_[id] = {most}; }

void Budget::settle(SandboxId id, Charge real, double rounding_usd, WallTime now) {
  reservations_.erase(id);
  for (Balance& each : settled_) {
    each = settled_at(each, now);
    const WallTime from = std::min(now, each.period.start);
    each.spent_usd += usd_within(real, {from, WallTime::max()}) + (real.period.end >= from ? rounding_usd : 0);
  }
}

void Budget::let_lapse(SandboxId id, WallTime now) {
  reservations_.at(id).lapses = true;
  std::erase_if(reservations_,
                [&](const auto& entry) { return entry.second.lapses && now >= entry.second.most.period.end; });
}

}  // namespace sandfleet
