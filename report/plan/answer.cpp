#include "report/plan/answer.hpp"

#include "cost_model/sandbox_memory.hpp"

namespace sandfleet {
namespace {

// The terms of the plain formula. The memory that a daemon keeps from its sandboxes is an overhead too, so it is given
// back. That cannot be done with a replay, which holds only for the slots that it was played with.
PlanTerms without_overheads(PlanTerms terms, const Workload& work) {
  terms.counts_overheads = false;
  const bool is_memory_stated = terms.host.memory_gib.origin.source == "config";
  if (!work.replay && !is_memory_stated) terms.host.memory_gib.value /= kSandboxShareOfMemory;
  return terms;
}

}  // namespace

std::array<PlanOption, 3> PlanAnswer::options() const {
  return {{{"all_cloud", "All cloud", result.all_cloud},
           {"all_local", "All local", all_local},
           {"best", "Cheapest", result.best}}};
}

std::optional<double> PlanAnswer::usd_per_1000_runs(const Deployment& deployment) const {
  const double runs = question.work.runs_per_second() * to_seconds(kPriceMonth);
  return runs > 0 ? std::optional(1000 * deployment.usd() / runs) : std::nullopt;
}

std::optional<double> PlanAnswer::break_even_hours_per_day(const PlanResult& of) const {
  if (!of.break_even_runs_per_day) return std::nullopt;
  return *of.break_even_runs_per_day * question.work.mean_duration_s / 3600;
}

std::vector<ExceededLimit> PlanAnswer::limits_exceeded_by(const Deployment& deployment) const {
  if (!deployment.plan) return {};
  return limits_exceeded(deployment.needs, question.terms.cloud.plans[*deployment.plan], question.terms);
}

PlanAnswer answer_plan(const PlanQuestion& question) {
  const Workload& work = question.work;
  const PlanTerms plain_terms = without_overheads(question.terms, work);
  PlanAnswer answer{question, evaluate_plan(work, question.terms), evaluate_plan(work, plain_terms),
                    all_local(work, question.terms), sensitivity(work, question.terms)};
  if (work.replay) answer.range = break_even_range(work, question.terms, question.is_duration_sampled);
  if (question.growth) answer.months = project(work, question.terms, *question.growth);
  answer.payback_month = payback_month(work, question.terms, answer.result.best.hosts, question.growth.value_or(0));
  return answer;
}

}  // namespace sandfleet
