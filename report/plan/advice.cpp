#include "report/plan/advice.hpp"

#include "core/bytes.hpp"
#include "report/plan/assumptions.hpp"
#include "report/plan/charts.hpp"
#include "report/plan/sentences.hpp"

namespace sandfleet {

std::optional<Advice> advise(const ObservedWork& work, const Catalogue& catalogue, const CostSettings& settings) {
  const Origin ledger{"the ledger"};
  PlanQuestion question{.work = {work.runs_per_day, work.mean_duration_s},
                        .has_volume = true,
                        .volume_origin = ledger,
                        .duration_origin = ledger,
                        .terms = default_terms(catalogue.clouds.front(), catalogue, settings)};
  PlanTerms& terms = question.terms;
  terms.vcpus = {work.vcpus, ledger};
  terms.memory_gib = {static_cast<double>(work.memory_bytes) / kGiB, ledger};
  terms.counts_overheads = true;
  if (!question.work.is_within_limits() || !(terms.slots_per_host() >= 1) || work.vcpus <= 0) return std::nullopt;

  const Verdict verdict = judge(question.work, terms);
  Advice advice{recommendation(question, verdict), cost_against_volume(question, verdict), assumptions_table(question)};
  advice.assumptions.title = "What the recommendation assumes";
  return advice;
}

}  // namespace sandfleet
