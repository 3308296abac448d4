#include "report/spend/forecast.hpp"

namespace sandfleet {

std::optional<SpendForecast> forecast(Ledgers ledgers, const SpendQuery& query, WallTime now) {
  const Calendar& calendar = query.usage.calendar;
  const Period month = calendar.period_of(now, TimeUnit::month);
  const std::optional<Period> lifetime = lifetime_of(ledgers);
  if (!lifetime || lifetime->start >= now || overlap(month, query.usage.range).length() == Duration(0)) {
    return std::nullopt;
  }

  // The range runs to the month's end instead of to now, because a range that ends on an hour needs no detail rows.
  const auto total_since = [&](WallTime start) {
    SpendQuery whole = query.regrouped({});
    whole.usage.range = {start, month.end};
    return add_up(ledgers, whole, Catalogue{}).total;
  };
  // The rate is that of a whole week, so that each weekday counts once. Adjustments are left out, because they say
  // nothing about the days to come.
  const WallTime week_ago = calendar.period_of(now - std::chrono::weeks(1), TimeUnit::hour).start;
  const Period basis{std::max(week_ago, lifetime->start), now};
  const Spend recent = total_since(week_ago);
  const double usd_per_second = (recent.total_usd() - recent.adjustments_usd) / to_seconds(basis.length());
  const double spent_usd = total_since(month.start).total_usd();
  return SpendForecast{month, spent_usd, spent_usd + (usd_per_second * to_seconds(month.end - now)), basis};
}

}  // namespace sandfleet
