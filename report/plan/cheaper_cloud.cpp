#include "report/plan/cheaper_cloud.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "cost_model/replay.hpp"
#include "report/format.hpp"

namespace sandfleet {
namespace {

// The cheapest deployment with another provider or plan. The question's runs were sized and replayed for its own
// provider, so for another provider this is an estimate.
Deployment cheapest_with(const PlanQuestion& question, const PlanTerms& choice) {
  PlanTerms terms = question.terms;
  terms.cloud = choice.cloud;
  if (choice.cloud.name == question.terms.cloud.name) return cheapest_option(question.work, terms);

  terms.image = choice.image;
  if (terms.size_mix) {
    terms.size_mix->billed_while_busy = terms.cloud.size_sold(terms.size_mix->billed_while_busy);
    terms.size_mix->billed_at_start = terms.cloud.size_sold(terms.size_mix->billed_at_start);
  }
  Workload work = question.work;
  if (work.replay) {
    Replay replay = *work.replay;
    const Workload by_formula{work.sample.runs_per_day, work.mean_duration_s, nullptr, work.sample};
    replay.runs_in_window = std::max(replay.runs_in_window, by_formula.runs_within(terms.cloud.create_window_s.value));
    work.replay = std::make_shared<const Replay>(std::move(replay));
  }
  return cheapest_option(work, terms);
}

}  // namespace

std::optional<std::string> name_cheaper_cloud(const PlanAnswer& answer, std::span<const PlanTerms> choices) {
  const PlanQuestion& question = answer.question;
  if (!question.has_volume) return std::nullopt;
  std::optional<std::string> sentence;
  double least_usd = answer.result.best.usd();
  for (const PlanTerms& choice : choices) {
    const Deployment best = cheapest_with(question, choice);
    if (!best.plan || !best.is_feasible || best.usd() > least_usd - 0.01) continue;
    least_usd = best.usd();
    const bool is_estimate = question.work.replay && choice.cloud.name != question.terms.cloud.name;
    sentence = fmt::format("With {0}'s {1} plan it costs less, {2}{3} a month: give --provider {0} --plan {1}.",
                           choice.cloud.name, choice.cloud.plans[*best.plan].name, is_estimate ? "about " : "",
                           format_number(best.usd(), Unit::usd));
  }
  return sentence;
}

}  // namespace sandfleet
