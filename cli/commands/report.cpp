// `sandfleet report`: shows what ledgers say was spent, or compares that with a provider's bill.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/commands/plan/flags.hpp"
#include "cli/csv/bill_reader.hpp"
#include "cli/flags/trace_flags.hpp"
#include "cli/ledgers.hpp"
#include "cli/output.hpp"
#include "daemon/config/config.hpp"
#include "os/wall_clock.hpp"
#include "report/json_values.hpp"
#include "report/spend/charges.hpp"
#include "report/spend/json.hpp"
#include "report/spend/machines.hpp"
#include "report/spend/measures.hpp"
#include "report/spend/page.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostGroups = 200'000;
constexpr int kExitBillDiffers = 2;  // A failure is 1.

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

// The cost settings that the daemons last had, for use without a config file.
CostSettings recorded_settings(Ledgers ledgers) {
  std::vector<Session> latest;
  for (const LedgerSnapshot& ledger : ledgers) {
    if (ledger.sessions().empty()) continue;
    latest.push_back(ledger.sessions().back());
    latest.back().period = kAllTime;  // As if they all ran now.
  }
  CostSettings costs;
  if (!ledgers.front().sessions().empty()) costs.calendar = Calendar(latest.front().time_zone);
  for (const Session& session : with_machines_counted_once(latest)) {
    if (session.ops_usd_per_month > 0)
      costs.ops_usd_per_month = costs.ops_usd_per_month.value_or(0) + session.ops_usd_per_month;
  }
  return costs;
}

// Returns the exit code.
int show_reconciliation(const ReportOptions& options, const std::string& bill_file, Ledgers ledgers,
                        const SpendQuery& query) {
  const double tolerance_usd = options.tolerance_usd.value_or(0.01);
  if (!std::isfinite(tolerance_usd) || tolerance_usd < 0) throw InvalidParameter("tolerance_usd", "must be 0 or more");
  if (!options.request.group_by.empty())
    throw InvalidParameter("group_by", "cannot go with --reconcile, which is by day");
  if (options.billed_backend) check_backend_flag(*options.billed_backend);
  BillOptions format = options.bill;
  format.calendar = query.usage.calendar;
  format.notation = options.notation.notation();
  std::vector<BilledAmount> bill;
  for (const auto& [days, usd] : read_bill(bill_file, format)) bill.push_back({days, usd});

  const Reconciliation result = reconcile(ledgers, query, bill, options.billed_backend, tolerance_usd);
  options.output.write({.document = [&] { return reconciliation_document(result); },
                        .json = [&] { return pretty(reconciliation_json(result)); },
                        .csv = [&] { return reconciliation_table(result); },
                        .focus = []() -> Table { throw InvalidParameter("focus", "cannot go with --reconcile"); }});
  return result.days_that_differ() > 0 ? kExitBillDiffers : 0;
}

int show_report(const ReportOptions& options) {
  options.output.check();
  Config config = config_for_plans(options.config_file, options.data_dirs);
  const WallTime now = wall_clock_now();
  const std::vector<LedgerSnapshot> ledgers = open_ledgers(options.data_dirs, now);
  if (options.config_file.empty()) config.costs = recorded_settings(ledgers);
  const SpendQuery query = parse_spend_request(options.request, config.costs.calendar, now, kMostGroups);
  if (options.bill_file) return show_reconciliation(options, *options.bill_file, ledgers, query);
  if (options.billed_backend) throw InvalidParameter("backend", "goes with --reconcile; try --group-by backend");
  if (options.tolerance_usd) throw InvalidParameter("tolerance_usd", "goes with --reconcile");

  const PlanTerms terms = PlanTermFlags().terms(config, /*is_from_ledger=*/true);
  // A report's runs are sized for the catalogue's first provider, which must be the one that the advice is about.
  std::ranges::stable_partition(config.prices.clouds,
                                [&](const CloudPrice& cloud) { return cloud.name == terms.cloud.name; });
  const SpendReport report = add_up(ledgers, query, config.prices);
  const std::optional<SpendForecast> month_end = forecast(ledgers, query, now);
  const auto warn = [](const SpendReport& of) {
    for (const std::string& caveat : of.caveats) fmt::print(stderr, "sandfleet: {}\n", caveat);
  };
  options.output.write({.document = [&] { return spend_document(ledgers, report, month_end, terms); },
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
  return 0;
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
  flags.add("--reconcile FILE", &options->bill_file,
            "Compare with a provider's bill in CSV, and exit with 2 if they differ");
  flags.add("--backend NAME", &options->billed_backend, "The backend that the bill is for (all)");
  flags.add("--tolerance-usd USD", &options->tolerance_usd, "The difference in a day that still agrees (0.01)");
  flags.add("--date-column NAME", &options->bill.date_column, "The bill's column of days");
  flags.add("--amount-column NAME", &options->bill.amount_column, "The bill's column of amounts");
  options->notation.declare(flags);
  return [options] {
    int exit_code = 0;
    analyse([&] { exit_code = show_report(*options); });
    return exit_code;
  };
}

}  // namespace sandfleet
