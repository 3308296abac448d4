#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/config.hpp"
#include "cli/ledgers.hpp"
#include "cli/output.hpp"
#include "cli/trace_flags.hpp"
#include "csv/bill_reader.hpp"
#include "os/wall_clock.hpp"
#include "report/json_values.hpp"
#include "report/spend/charges.hpp"
#include "report/spend/json.hpp"
#include "report/spend/measures.hpp"
#include "report/spend/page.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostGroups = 200'000;

struct ReportOptions {
  SpendRequest request;
  std::vector<std::string> data_dirs;
  std::string config_file;
  OutputOptions output;

  std::optional<std::string> bill_file;
  std::optional<std::string> billed_backend;
  std::optional<double> tolerance_usd;
  BillOptions bill;
  NotationFlags notation;
};

// Without a config file, the settings that the daemons last had.
CostSettings recorded_settings(Ledgers ledgers) {
  CostSettings costs;
  for (const LedgerSnapshot& ledger : ledgers) {
    if (ledger.sessions().empty()) continue;
    const Session& last = ledger.sessions().back();
    if (&ledger == &ledgers.front()) costs.calendar = Calendar(last.time_zone);
    if (last.ops_usd_per_month > 0)
      costs.ops_usd_per_month = costs.ops_usd_per_month.value_or(0) + last.ops_usd_per_month;
  }
  return costs;
}

void show_reconciliation(const ReportOptions& options, const std::string& bill_file, Ledgers ledgers,
                         const SpendQuery& query) {
  const double tolerance_usd = options.tolerance_usd.value_or(0.01);
  if (!std::isfinite(tolerance_usd) || tolerance_usd < 0) throw InvalidParameter("tolerance_usd", "must be 0 or more");
  if (!options.request.group_by.empty())
    throw InvalidParameter("group_by", "cannot go with --reconcile, which is by day");
  BillOptions format = options.bill;
  format.calendar = query.usage.calendar;
  format.notation = options.notation.notation();
  std::map<WallTime, double> billed_usd;
  for (const BilledDay& billed : read_bill(bill_file, format)) billed_usd[billed.day.start] = billed.usd;

  const Reconciliation result = reconcile(ledgers, query, billed_usd, options.billed_backend, tolerance_usd);
  options.output.write({.document = [&] { return reconciliation_document(result); },
                        .json = [&] { return pretty(reconciliation_json(result)); },
                        .csv = [&] { return reconciliation_table(result); },
                        .focus = []() -> Table { throw InvalidParameter("focus", "cannot go with --reconcile"); }});
}

void show_report(const ReportOptions& options) {
  options.output.check();
  Config config = load_config(options.config_file);
  const WallTime now = wall_clock_now();
  const std::vector<LedgerSnapshot> ledgers = open_ledgers(options.data_dirs, now);
  if (options.config_file.empty()) config.costs = recorded_settings(ledgers);
  const SpendQuery query = parse_spend_request(options.request, config.costs.calendar, now, kMostGroups);
  if (options.bill_file) {
    show_reconciliation(options, *options.bill_file, ledgers, query);
    return;
  }
  if (options.billed_backend) throw InvalidParameter("backend", "goes with --reconcile; try --group-by backend");
  if (options.tolerance_usd) throw InvalidParameter("tolerance_usd", "goes with --reconcile");

  const SpendReport report = add_up(ledgers, query, config.prices);
  const std::optional<SpendForecast> month_end = forecast(ledgers, query, now);
  const auto warn = [](const SpendReport& of) {
    for (const std::string& caveat : of.caveats) fmt::print(stderr, "sandfleet: {}\n", caveat);
  };
  options.output.write(
      {.document = [&] { return spend_document(ledgers, report, month_end, config.prices, config.costs); },
       .json = [&] { return pretty(spend_json(report, month_end)); },
       .csv =
           [&] {
             warn(report);
             return spend_table(report);
           },
       .focus =
           [&] {
             const SpendReport daily = add_up(ledgers, for_charges(query), Catalogue{});
             warn(daily);
             return focus_table(charges_of(daily), query.usage.calendar);
           }});
}

}  // namespace

Action declare_report(Flags& flags) {
  auto options = std::make_shared<ReportOptions>();
  SpendRequest& request = options->request;
  declare_range(flags, request);
  flags.add("--group-by LIST", &request.group_by,
            "Of hour, day, month, tenant, template, tool, backend and label:NAME (template,backend)");
  flags.add("--data-dir DIR", &options->data_dirs, "A daemon's data folder. Repeat it to add several up");
  flags.add_config(options->config_file);
  options->output.declare(flags, /*has_charges=*/true);
  flags.add("--reconcile FILE", &options->bill_file, "Compare with a CSV of the amounts billed by day");
  flags.add("--backend NAME", &options->billed_backend, "The backend that the bill is for (all)");
  flags.add("--tolerance-usd USD", &options->tolerance_usd, "The difference in a day that still agrees (0.01)");
  flags.add("--date-column NAME", &options->bill.date_column, "The bill's column of days");
  flags.add("--amount-column NAME", &options->bill.amount_column, "The bill's column of amounts");
  options->notation.declare(flags);
  return [options] { return analyse([&] { show_report(*options); }); };
}

}  // namespace sandfleet
