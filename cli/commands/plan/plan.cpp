// `sandfleet plan`: reads the question from the flags, and prints the answer.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "cli/commands/commands.hpp"
#include "cli/commands/plan/flags.hpp"
#include "cli/ledgers.hpp"
#include "cli/output.hpp"
#include "os/wall_clock.hpp"
#include "report/json_values.hpp"
#include "report/plan/cheaper_cloud.hpp"
#include "report/plan/json.hpp"
#include "report/plan/page.hpp"
#include "report/plan/sentences.hpp"
#include "report/plan/tables.hpp"

namespace sandfleet {
namespace {

struct PlanOptions {
  PlanWorkFlags work;
  PlanTermFlags terms;
  std::string config_file;
  OutputOptions output;
};

// Warns if the plan would pass the config's cloud budget, which the daemon keeps to whatever the plan says.
std::optional<std::string> budget_warning(const PlanAnswer& answer, const BudgetCaps& caps) {
  const double days = to_seconds(kPriceMonth) / 86'400;
  const double cap_usd = std::min(caps.usd_per_day.value_or(kNoLimit) * days, caps.usd_per_month.value_or(kNoLimit));
  const double usd = answer.result.best.cloud_usd() - answer.result.best.fee_usd;
  if (!answer.question.has_volume || usd <= cap_usd) return std::nullopt;
  return fmt::format("This spends ${:.2f} a month on cloud sandboxes, so raise the config's budget of ${:.2f} first.",
                     usd, cap_usd);
}

void show_plan(const PlanOptions& options) {
  options.output.check();
  const Config config = config_for_plans(options.config_file, options.work.data_dirs());
  const Calendar& calendar = config.costs.calendar;
  PlanQuestion question{.terms = options.terms.terms(config, options.work.is_from_ledger())};
  options.work.read(question, config, options.terms);
  PlanAnswer answer = answer_plan(question);
  const std::vector<PlanTerms> choices = options.terms.open_choices(config, options.work.is_from_ledger());
  if (const auto cheaper = name_cheaper_cloud(answer, choices)) answer.question.caveats.push_back(*cheaper);
  if (const auto warning = budget_warning(answer, config.budget)) answer.question.caveats.push_back(*warning);

  const auto with_warnings = [&](Table table) {
    for (const std::string& warning : warnings_on(answer)) fmt::print(stderr, "sandfleet: {}\n", warning);
    return table;
  };
  const auto focus = [&] {
    if (!question.has_volume) throw std::runtime_error("--focus needs --runs-per-day");
    const WallTime next_month = calendar.period_of(wall_clock_now(), TimeUnit::month).end;
    return with_warnings(focus_table(planned_charges(answer, next_month), calendar));
  };
  options.output.write({.document = [&] { return plan_document(answer); },
                        .json = [&] { return pretty(plan_json(answer)); },
                        .csv = [&] { return with_warnings(plan_csv(answer)); },
                        .focus = focus});
}

}  // namespace

Action declare_plan(Flags& flags) {
  auto options = std::make_shared<PlanOptions>();
  options->work.declare(flags);
  options->terms.declare(flags);
  flags.add_config(options->config_file);
  options->output.declare(flags, /*has_charges=*/true);
  return [options] { return analyse([&] { show_plan(*options); }); };
}

}  // namespace sandfleet
