#include "report/spend/page.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "report/format.hpp"
#include "report/plan/advice.hpp"
#include "report/spend/measures.hpp"

namespace sandfleet {
namespace {

// A shorter record shows too little of a day's rhythm to be scaled up to a month, so advice from it carries a warning.
constexpr Duration kLeastForAdvice = std::chrono::hours(24);

struct CostKind {
  std::string title;
  double usd = 0;
  std::optional<double> seconds;
};

std::string capitalised(std::string text) {
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

std::vector<CostKind> kinds_of(const Spend& spend) {
  using enum SandboxState;
  std::vector<CostKind> kinds;
  for (const SandboxState state : {busy, idle, starting, paused, stopping}) {
    const auto [time, usd] = spend.usage.in(state);
    kinds.push_back({capitalised(name_of(state)), usd, to_seconds(time)});
  }
  kinds.insert(kinds.end(), {{"Snapshots", spend.snapshots_usd},
                             {"Volumes", spend.volumes_usd},
                             {"Unused host", spend.unused_host_usd},
                             {"Fees", spend.fees_usd},
                             {"Operations", spend.operations_usd},
                             {"Adjustments", spend.adjustments_usd}});
  return kinds;
}

bool is_worth_showing(const CostKind& kind) { return kind.usd != 0 || kind.seconds.value_or(0) != 0; }

Cell ratio(double part, double whole) { return whole > 0 ? Cell(part / whole) : Cell(); }

Cell measure(const std::vector<Measure>& measures, std::string_view name) {
  return cell_of(std::ranges::find(measures, name, &Measure::name)->value);
}

Table kinds_table(const Spend& total) {
  Table table{.title = "Where the money went",
              .columns = {{"", "Kind"},
                          {"", "Sandbox time", Unit::seconds},
                          {"", "Cost", Unit::usd},
                          {"", "Share", Unit::share}},
              .total = {"Total", {}, total.total_usd(), {}}};
  for (const CostKind& kind : kinds_of(total)) {
    if (!is_worth_showing(kind)) continue;
    table.rows.push_back({kind.title, cell_of(kind.seconds), kind.usd, ratio(kind.usd, total.total_usd())});
  }
  return table;
}

Table groups_table(const SpendReport& report) {
  const std::vector<std::string>& dimensions = report.query.group_by;
  const std::vector<Column> figures{{"runs", "Runs", Unit::count},
                                    {"warm_hit_rate", "Warm", Unit::share},
                                    {"latency_p50_ms", "p50", Unit::milliseconds},
                                    {"latency_p99_ms", "p99", Unit::milliseconds},
                                    {"starting_s", "Starting", Unit::seconds},
                                    {"idle_s", "Idle", Unit::seconds},
                                    {"busy_s", "Busy", Unit::seconds},
                                    {"cost_usd", "Sandboxes", Unit::usd}};
  const auto with_figures = [&](std::vector<Cell> row, const Spend& spend) {
    const std::vector<Measure> measures = measures_of(spend);
    for (const Column& column : figures) row.push_back(measure(measures, column.name));
    row.insert(row.end(), {spend.total_usd() - spend.usage.usd(), spend.total_usd()});
    return row;
  };

  Table table{.title = fmt::format("By {}", fmt::join(dimensions, " and "))};
  for (const std::string& dimension : dimensions) table.columns.push_back({dimension, capitalised(dimension)});
  table.columns.insert(table.columns.end(), figures.begin(), figures.end());
  table.columns.insert(table.columns.end(), {{"", "Other", Unit::usd}, {"", "Total", Unit::usd}});
  for (const auto& [key, spend] : report.groups) {
    std::vector<Cell> names;
    names.reserve(key.values.size());
    for (const auto& value : key.values) names.emplace_back(value.value_or("(none)"));
    table.rows.push_back(with_figures(std::move(names), spend));
  }
  std::vector<Cell> names(dimensions.size());
  names.at(0) = "Total";
  table.total = with_figures(std::move(names), report.total);
  return table;
}

Table elsewhere_table(const Spend& total) {
  Table table{
      .title = "The same work elsewhere, at list prices and before plan fees",
      .columns = {
          {"", "Backend"}, {"", "The runs alone, as billed", Unit::usd}, {"", "With the same warm pools", Unit::usd}}};
  for (const auto& [name, there] : total.elsewhere) {
    table.rows.push_back({name, there.work_usd, there.work_usd + there.pools_usd});
  }
  return table;
}

Table adjustments_table(const SpendReport& report) {
  const Calendar& calendar = report.query.usage.calendar;
  Table table{.title = "Adjustments",
              .columns = {{"", "Dated"}, {"", "Entered"}, {"", "Amount", Unit::usd}, {"", "Reason"}}};
  for (const Adjustment& each : report.adjustments) {
    table.rows.push_back({calendar.name_of(each.at, TimeUnit::day), calendar.name_of(each.entered, TimeUnit::day),
                          each.usd, each.reason});
  }
  return table;
}

// Returns two charts: spend over time, and busy time against idle time.
std::pair<Chart, Chart> charts_over_time(Ledgers ledgers, const SpendReport& report, Period active) {
  std::string dimension = active.length() <= std::chrono::days(3) ? "hour" : "day";
  if (active.length() > std::chrono::days(190)) dimension = "month";
  const SpendReport over_time = add_up(ledgers, report.query.regrouped({dimension}), Catalogue{});

  Chart money{.title = "Spend by " + dimension, .kind = Chart::Kind::stacked_bars, .y = {"Cost", Unit::usd}};
  Chart time{.title = "Busy against idle", .kind = Chart::Kind::stacked_bars, .y = {"Sandbox-hours", Unit::number}};
  const Calendar& calendar = report.query.usage.calendar;
  const TimeUnit unit = time_unit_named(dimension).value_or(TimeUnit::day);
  std::map<WallTime, std::vector<CostKind>> bars;
  // Every period gets a bar, so that a period in which no daemon was up shows as a gap.
  for (Period period = calendar.period_of(active.start, unit); period.start < active.end;
       period = calendar.period_of(period.end, unit)) {
    bars[period.start] = kinds_of({});
  }
  for (const auto& [key, spend] : over_time.groups) bars[key.period] = kinds_of(spend);
  for (const auto& [start, kinds] : bars) money.categories.push_back(calendar.name_of(start, unit));
  time.categories = money.categories;

  const std::vector<CostKind> totals = kinds_of(report.total);
  for (std::size_t kind = 0; kind < totals.size(); ++kind) {
    if (!is_worth_showing(totals[kind])) continue;
    Series usd{totals[kind].title};
    Series hours{totals[kind].title};
    for (const auto& [start, kinds] : bars) {
      const auto x = static_cast<double>(usd.points.size());
      usd.points.push_back({x, kinds[kind].usd});
      hours.points.push_back({x, kinds[kind].seconds.value_or(0) / 3600});
    }
    money.series.push_back(std::move(usd));
    if (totals[kind].seconds) time.series.push_back(std::move(hours));
  }
  return {money, time};
}

std::optional<Advice> advice_on(const SpendReport& report, Duration observed, const PlanTerms& terms) {
  const auto runs = static_cast<double>(report.total.usage.runs);
  const double busy_s = to_seconds(report.total.usage.in(SandboxState::busy).time);
  if (runs == 0 || busy_s == 0 || observed <= Duration(0)) return std::nullopt;
  const double days = to_seconds(observed) / to_seconds(std::chrono::days(1));
  ObservedWork work{runs / days, busy_s / runs};
  for (const auto& [account, size] : report.sizes) work.sizes.push_back(size);
  auto advice = advise(work, terms);
  if (advice && observed < kLeastForAdvice) {
    advice->sentence +=
        fmt::format(" This extrapolates from only {} of records.", format_number(to_seconds(observed), Unit::seconds));
  }
  return advice;
}

std::vector<Figure> figures_of(const SpendReport& report, const std::optional<SpendForecast>& forecast) {
  const std::vector<Measure> measures = measures_of(report.total);
  const auto runs = static_cast<double>(report.total.usage.runs);
  std::vector<Figure> figures{{"Total", report.total.total_usd(), Unit::usd},
                              {"Runs", runs, Unit::count},
                              {"Per 1,000 runs", ratio(1000 * report.total.total_usd(), runs), Unit::usd},
                              {"Warm hits", measure(measures, "warm_hit_rate"), Unit::share},
                              {"Latency p50", measure(measures, "latency_p50_ms"), Unit::milliseconds},
                              {"Latency p99", measure(measures, "latency_p99_ms"), Unit::milliseconds}};
  if (forecast) {
    const std::string month = report.query.usage.calendar.name_of(forecast->month.start, TimeUnit::month);
    figures.push_back({"Forecast for " + month, forecast->month_end_usd, Unit::usd});
  }
  return figures;
}

Notes notes_on(const SpendReport& report, const std::optional<SpendForecast>& forecast) {
  Notes notes{"Notes", report.caveats};
  notes.items.emplace_back(
      "Other is unused host time, fees, operations and adjustments. These, and a pool's idle time, belong to no "
      "tenant, tool or label. The host, fees and operations count while a daemon is up.");
  notes.items.emplace_back("Latency is the wait for a sandbox and the run, to within 1.6%.");
  notes.items.emplace_back(
      "A recommendation here takes arrivals to be even. `sandfleet plan --from-ledger` replays the real peaks.");
  if (forecast) {
    notes.items.push_back(fmt::format(
        "The forecast is the {} spent this month, and the rest of it at the rate since {}.",
        format_number(forecast->spent_usd, Unit::usd), report.query.usage.calendar.timestamp(forecast->basis.start)));
  }
  return notes;
}

}  // namespace

Document spend_document(Ledgers ledgers, const SpendReport& report, const std::optional<SpendForecast>& forecast,
                        const PlanTerms& terms) {
  const Calendar& calendar = report.query.usage.calendar;
  Document document{.title = "Sandbox costs",
                    .subtitle = fmt::format("From {} up to {} ({})", calendar.timestamp(report.shown.start),
                                            calendar.timestamp(report.shown.end), calendar.zone())};
  if (report.groups.empty()) {
    document.headline = "The ledger has nothing in this range.";
    return document;
  }
  const Period active = overlap(report.shown, lifetime_of(ledgers).value_or(report.shown));
  const std::optional<Advice> advice = advice_on(report, active.length(), terms);
  document.headline = fmt::format("{} cost {} in all.", counted(static_cast<double>(report.total.usage.runs), "run"),
                                  format_number(report.total.total_usd(), Unit::usd));
  if (advice) document.headline += " " + advice->sentence;
  document.figures = figures_of(report, forecast);

  auto& sections = document.sections;
  auto [money, time] = charts_over_time(ledgers, report, active);
  sections = {std::move(money), kinds_table(report.total), std::move(time), groups_table(report),
              elsewhere_table(report.total)};
  if (!report.adjustments.empty()) sections.emplace_back(adjustments_table(report));
  if (advice) sections.insert(sections.end(), {advice->curves, advice->assumptions});
  sections.emplace_back(notes_on(report, forecast));
  return document;
}

}  // namespace sandfleet
