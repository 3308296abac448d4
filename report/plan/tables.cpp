#include "report/plan/tables.hpp"

#include <functional>

#include "report/format.hpp"

namespace sandfleet {
namespace {

Cell or_never(const std::optional<double>& value) { return value ? Cell(*value) : Cell("never"); }

struct InputWords {
  const char* name;
  const char* title;
  Unit unit;
};

InputWords words_for(Variation::Input input) {
  constexpr std::array<InputWords, 4> kWords{{{"runs_per_day", "Runs a day", Unit::number},
                                              {"duration_s", "Duration", Unit::seconds},
                                              {"host_usd_per_month", "Host a month", Unit::usd},
                                              {"ops_usd_per_month", "Operations", Unit::usd}}};
  return kWords.at(static_cast<std::size_t>(input));
}

// An option that cannot be carried out has no price.
Cell usd_if_feasible(const Deployment& option) { return option.is_feasible ? Cell(option.usd()) : Cell("past limits"); }

}  // namespace

const char* name_of(Variation::Input input) { return words_for(input).name; }

std::vector<std::pair<const char*, Cell>> measures_of(const PlanAnswer& answer, const Deployment& option) {
  return {{"hosts", option.hosts},
          {"utilisation", cell_of(option.utilisation)},
          {"overflow_share", option.overflow_share},
          {"warm_cloud_sandboxes", option.warm_sandboxes},
          {"peak_cloud_sandboxes", option.needs.sandboxes},
          {"plan", option.plan ? Cell(answer.question.terms.cloud.plans[*option.plan].name) : Cell()},
          {"hosts_usd", option.hosts_usd},
          {"operations_usd", option.operations_usd},
          {"cloud_busy_usd", option.cloud_busy_usd},
          {"cloud_starting_usd", option.cloud_starting_usd},
          {"cloud_idle_usd", option.cloud_idle_usd},
          {"fee_usd", option.fee_usd},
          {"monthly_usd", option.usd()},
          {"usd_per_1000_runs", cell_of(answer.usd_per_1000_runs(option))}};
}

Table options_table(const PlanAnswer& answer) {
  Table table{.title = "A month's cost", .columns = {{"", "Item"}}, .total = {"Total"}};
  for (const PlanOption& option : answer.options()) {
    table.columns.push_back({"", option.title, Unit::usd});
    table.total.emplace_back(option.deployment.usd());
  }
  const auto add = [&](const char* title, Unit unit, auto figure) {
    std::vector<Cell>& row = table.rows.emplace_back(1, title);
    for (const PlanOption& option : answer.options())
      row.emplace_back(format_cell(std::invoke(figure, option.deployment), unit));
  };
  add("Can be carried out", Unit::text, [](const Deployment& of) { return Cell(of.is_feasible ? "yes" : "no"); });
  add("Number of hosts", Unit::count, &Deployment::hosts);
  add("Utilisation of their slots", Unit::share, [](const Deployment& of) { return cell_of(of.utilisation); });
  add("Share of the work in the cloud", Unit::share, &Deployment::overflow_share);
  add("Warm cloud sandboxes, on average", Unit::number, &Deployment::warm_sandboxes);
  add("Cost of 1,000 runs", Unit::usd, [&](const Deployment& of) { return cell_of(answer.usd_per_1000_runs(of)); });
  add("Hosts", Unit::usd, &Deployment::hosts_usd);
  add("Operations", Unit::usd, &Deployment::operations_usd);
  add("Cloud, busy", Unit::usd, &Deployment::cloud_busy_usd);
  add("Cloud, starting and rounded up", Unit::usd, &Deployment::cloud_starting_usd);
  add("Cloud, idle", Unit::usd, &Deployment::cloud_idle_usd);
  add("Plan's fee", Unit::usd, &Deployment::fee_usd);
  return table;
}

std::vector<FocusCharge> planned_charges(const PlanAnswer& answer, WallTime start) {
  using enum FocusCharge::Category;
  const Deployment& best = answer.result.best;
  const std::string& provider = answer.question.terms.cloud.name;
  const Period month{start, start + kPriceMonth};
  const double seconds = to_seconds(kPriceMonth);
  std::vector<FocusCharge> charges{
      {month, purchase, "Planned: hosts", "local", best.hosts_usd},
      {month, purchase, "Planned: operations", "local", best.operations_usd},
      {month, usage, "Planned: sandboxes, busy", provider, best.cloud_busy_usd, best.cloud_busy * seconds},
      {month, usage, "Planned: sandboxes, starting", provider, best.cloud_starting_usd, best.cloud_starting * seconds},
      {month, usage, "Planned: sandboxes, idle", provider, best.cloud_idle_usd, best.cloud_idle * seconds},
      {month, purchase, "Planned: plan fees", provider, best.fee_usd}};
  std::erase_if(charges, [](const FocusCharge& charge) { return charge.usd == 0; });
  return charges;
}

Table sensitivity_table(const PlanAnswer& answer) {
  Table table{.title = "With one input halved or doubled",
              .columns = {{"", "Case"}, {"", "Break-even, runs a day", Unit::count}}};
  if (answer.question.has_volume) {
    table.columns.insert(table.columns.end(),
                         {{"", "Hosts", Unit::count}, {"", "All cloud", Unit::usd}, {"", "Cheapest", Unit::usd}});
  }
  const auto add = [&](const std::string& name, const PlanResult& result) {
    table.rows.push_back({name, or_never(result.break_even_runs_per_day), result.best.hosts,
                          usd_if_feasible(result.all_cloud), result.best.usd()});
    table.rows.back().resize(table.columns.size());
  };
  add("As assumed", answer.result);
  for (const auto& [input, value, result] : answer.sensitivity) {
    const InputWords words = words_for(input);
    add(words.title + (": " + format_number(value, words.unit)), result);
  }
  table.chosen_row = 0;
  return table;
}

Table growth_table(const PlanAnswer& answer) {
  constexpr std::size_t kMostRows = 12;
  Table table{.title = "The months in which the answer changes",
              .columns = {{"", "Months from now", Unit::count},
                          {"", "Runs a day", Unit::count},
                          {"", "Hosts", Unit::count},
                          {"", "All cloud", Unit::usd},
                          {"", "Cheapest", Unit::usd}}};
  std::optional<double> hosts;
  for (const FutureMonth& then : answer.months) {
    if (hosts == then.best.hosts || table.rows.size() == kMostRows) continue;
    hosts = then.best.hosts;
    table.rows.push_back(
        {double(then.month), then.runs_per_day, *hosts, usd_if_feasible(then.all_cloud), then.best.usd()});
  }
  return table;
}

Table plan_csv(const PlanAnswer& answer) {
  Table table;
  const auto add_row = [&](const char* name, const PlanResult& result, const Deployment& option) {
    std::vector<std::pair<const char*, Cell>> cells;
    if (answer.question.has_volume) {
      cells = measures_of(answer, option);
      cells.emplace(cells.begin(), "option", name);
    }
    cells.insert(cells.end(),
                 {{"overheads", &result == &answer.plain ? "left out" : "counted"},
                  {"break_even_runs_per_day", or_never(result.break_even_runs_per_day)},
                  {"break_even_sandbox_hours_per_day", or_never(answer.break_even_hours_per_day(result))}});
    if (answer.question.has_volume) cells.emplace_back("feasible", option.is_feasible ? "yes" : "no");
    std::vector<Cell>& row = table.rows.emplace_back();
    for (auto& [column, cell] : cells) {
      if (table.rows.size() == 1) table.columns.push_back({column});
      row.push_back(std::move(cell));
    }
  };
  for (const PlanResult* result : {&answer.result, &answer.plain}) {
    add_row("all_cloud", *result, result->all_cloud);
    if (!answer.question.has_volume) continue;
    add_row("all_local", *result, answer.all_local);
    add_row("best", *result, result->best);
  }
  return table;
}

}  // namespace sandfleet
