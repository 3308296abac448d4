#include <fmt/core.h>

#include <memory>

#include "cli/commands.hpp"
#include "cli/ledgers.hpp"
#include "cli/output.hpp"
#include "cli/plan_flags.hpp"
#include "os/wall_clock.hpp"
#include "report/json_values.hpp"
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

void show_plan(const PlanOptions& options) {
  options.output.check();
  const Config config = load_config(options.config_file);
  const Calendar& calendar = config.costs.calendar;
  PlanQuestion question{.terms = options.terms.terms(config)};
  options.work.read(question, calendar, options.terms.template_name());
  options.terms.settle_size(question.terms, config, options.work.is_from_ledger());
  const PlanAnswer answer = answer_plan(question);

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
