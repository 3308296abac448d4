#include "report/plan/page.hpp"

#include "report/plan/assumptions.hpp"
#include "report/plan/charts.hpp"
#include "report/plan/sentences.hpp"
#include "report/plan/tables.hpp"

namespace sandfleet {
namespace {

std::vector<Figure> figures_of(const PlanAnswer& answer) {
  const PlanResult& result = answer.result;
  const Cell break_even = result.break_even_runs_per_day ? Cell(*result.break_even_runs_per_day) : Cell("never");
  std::vector<Figure> figures{{"Break-even, runs a day", break_even, Unit::count},
                              {"In sandbox-hours a day", cell_of(answer.break_even_hours_per_day(result))}};
  if (answer.question.has_volume) {
    figures.insert(figures.begin(), {{"Hosts", result.best.hosts, Unit::count},
                                     {"Cost a month", result.best.usd(), Unit::usd},
                                     {"Per 1,000 runs", cell_of(answer.usd_per_1000_runs(result.best)), Unit::usd}});
  }
  return figures;
}

}  // namespace

Document plan_document(const PlanAnswer& answer) {
  const PlanQuestion& question = answer.question;
  Document document{
      .title = "Sandbox capacity plan",
      .subtitle = "Hosts of your own (" + question.terms.host.name + ") against " + question.terms.cloud.name,
      .headline = recommendation(question, answer.result, answer.range),
      .figures = figures_of(answer)};
  auto& sections = document.sections;
  sections = {Notes{"Warnings", warnings_on(answer)}, cost_against_volume(question, answer.result),
              Notes{"Worth knowing", remarks_on(answer)}};
  if (question.has_volume)
    sections.insert(sections.end(), {options_table(answer), spend_ahead(answer), busy_against_idle(answer)});
  if (question.work.replay) sections.emplace_back(runs_over_time(answer));
  if (first_change(answer.months) != nullptr) sections.emplace_back(growth_table(answer));
  sections.insert(sections.end(), {sensitivity_table(answer), assumptions_table(question)});
  return document;
}

}  // namespace sandfleet
