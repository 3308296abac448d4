#include "report/plan/advice.hpp"

#include <algorithm>

#include "report/plan/assumptions.hpp"
#include "report/plan/charts.hpp"
#include "report/plan/sentences.hpp"

namespace sandfleet {

std::optional<Advice> advise(const ObservedWork& work, const PlanTerms& terms) {
  const Origin ledger{"the ledger"};
  PlanQuestion question{.work = {work.runs_per_day, work.mean_duration_s},
                        .has_volume = true,
                        .volume_origin = ledger,
                        .duration_origin = ledger,
                        .terms = terms};
  const auto fits = [&](const RunsOfSize& size) { return terms.slots_for(size.limits) >= 1; };
  const auto has_runs = [](const RunsOfSize& size) { return size.runs > 0; };
  if (!question.work.is_within_limits() || !std::ranges::all_of(work.sizes, fits) ||
      std::ranges::none_of(work.sizes, has_runs)) {
    return std::nullopt;
  }
  question.terms.take_sizes(work.sizes);
  question.terms.vcpus.origin = question.terms.memory_gib.origin = ledger;

  const PlanResult result = evaluate_plan(question.work, question.terms);
  Advice advice{recommendation(question, result), cost_against_volume(question, result), assumptions_table(question)};
  advice.assumptions.title = "What the recommendation assumes";
  return advice;
}

}  // namespace sandfleet
