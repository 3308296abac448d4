#include "report/spend/reconcile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/format.hpp"
#include "report/spend/measures.hpp"

namespace sandfleet {
namespace {

bool is_one_day(const ReconciledDay& day) { return day.name == day.last_day; }

std::string label_of(const ReconciledDay& day) { return is_one_day(day) ? day.name : day.name + " to " + day.last_day; }

std::vector<Cell> row_of(const ReconciledDay& day, std::string remark) {
  return {label_of(day), cell_of(day.billed_usd), day.ledger_usd, day.excess_usd(), std::move(remark)};
}

std::string remark_on(const ReconciledDay& day) {
  if (!day.billed_usd) return "not on the bill";
  if (day.ledger_usd == 0) return "not in the ledger";
  return day.excess_usd() > 0 ? "billed more" : "billed less";
}

std::string headline_of(const Reconciliation& reconciliation) {
  const std::int64_t differing = reconciliation.days_that_differ();
  const bool is_daily = std::ranges::all_of(reconciliation.days, is_one_day);
  if (differing == 0)
    return fmt::format("The bill agrees with the ledger {}.", is_daily ? "on every day" : "in every period");
  const double excess = reconciliation.total().excess_usd();
  return fmt::format("The bill differs from the ledger {} {} of {} {}, and in all is {} {}.", is_daily ? "on" : "in",
                     differing, reconciliation.days.size(), is_daily ? "days" : "periods",
                     format_number(std::abs(excess), Unit::usd), excess >= 0 ? "higher" : "lower");
}

Chart chart_of(const Reconciliation& reconciliation) {
  Chart chart{.title = "Billed less the ledger",
              .kind = Chart::Kind::stacked_bars,
              .y = {"Difference", Unit::usd},
              .series = {{"Difference"}}};
  for (const ReconciledDay& day : reconciliation.days) {
    chart.series[0].points.push_back({static_cast<double>(chart.categories.size()), day.excess_usd()});
    chart.categories.push_back(label_of(day));
  }
  return chart;
}

}  // namespace

bool Reconciliation::differs(const ReconciledDay& day) const {
  constexpr double kRoundingError = 1e-9;
  return std::abs(day.excess_usd()) > tolerance_usd + kRoundingError;
}

std::int64_t Reconciliation::days_that_differ() const {
  return std::ranges::count_if(days, [this](const ReconciledDay& day) { return differs(day); });
}

ReconciledDay Reconciliation::total() const {
  double billed_usd = 0;
  double ledger_usd = 0;
  for (const ReconciledDay& day : days) {
    billed_usd += day.billed_usd.value_or(0);
    ledger_usd += day.ledger_usd;
  }
  return {"Total", "Total", billed_usd, ledger_usd};
}

Reconciliation reconcile(Ledgers ledgers, const SpendQuery& query, const std::vector<BilledAmount>& bill,
                         const std::optional<std::string>& backend, double tolerance_usd) {
  const Calendar& calendar = query.usage.calendar;
  // The bill's period that contains `time`, or else the day that does.
  const auto period_of = [&](WallTime time) {
    const auto billed =
        std::ranges::upper_bound(bill, time, {}, [](const BilledAmount& each) { return each.days.end; });
    return billed != bill.end() && billed->days.contains(time) ? billed->days : calendar.period_of(time, TimeUnit::day);
  };
  const Period asked = overlap(query.usage.range, {bill.front().days.start, bill.back().days.end});
  if (asked.start == asked.end) throw InvalidParameter("reconcile", "the bill has no day in the range");
  SpendQuery daily = query.regrouped({"day", "backend"});
  daily.usage.range = {period_of(asked.start).start, period_of(asked.end - Duration(1)).end};
  const SpendReport report = add_up(ledgers, daily, Catalogue{});

  std::map<WallTime, ReconciledDay> days;
  for (const auto& [key, spend] : report.groups) {
    if (backend && key.values[1] != backend) continue;
    // No provider bills for operations.
    days[period_of(key.period).start].ledger_usd += spend.total_usd() - spend.operations_usd;
  }
  Reconciliation result{backend, tolerance_usd, calendar.zone(), {}, report.caveats};
  if (days.empty()) {
    result.caveats.push_back(
        fmt::format("The ledger has nothing for {} on these days.", backend.value_or("any backend")));
  }
  for (const auto& [period, usd] : bill) {
    if (daily.usage.range.contains(period.start)) days[period.start].billed_usd = usd;
  }
  for (auto& [start, day] : days) {
    day.name = calendar.name_of(start, TimeUnit::day);
    day.last_day = calendar.name_of(period_of(start).end - Duration(1), TimeUnit::day);
    result.days.push_back(std::move(day));
  }
  return result;
}

Table reconciliation_table(const Reconciliation& reconciliation) {
  Table table{.title = "By day",
              .columns = {{"day", "Day"},
                          {"billed_usd", "Billed", Unit::usd},
                          {"ledger_usd", "Ledger", Unit::usd},
                          {"difference_usd", "Difference", Unit::usd},
                          {"remark", "Remark"}},
              .total = row_of(reconciliation.total(), "")};
  for (const ReconciledDay& day : reconciliation.days) {
    table.rows.push_back(row_of(day, reconciliation.differs(day) ? remark_on(day) : ""));
  }
  return table;
}

Document reconciliation_document(const Reconciliation& reconciliation) {
  Notes notes{"Notes", reconciliation.caveats};
  notes.items.push_back(fmt::format("Days are those of {}, and agree if they are within {}.", reconciliation.time_zone,
                                    format_number(reconciliation.tolerance_usd, Unit::usd)));
  notes.items.emplace_back("The ledger's amounts include adjustments and unused host time, and not operations.");
  return {.title = "Bill against ledger",
          .subtitle = reconciliation.backend ? "Backend " + *reconciliation.backend : "All backends, with fees",
          .headline = headline_of(reconciliation),
          .sections = {chart_of(reconciliation), reconciliation_table(reconciliation), notes}};
}

}  // namespace sandfleet
