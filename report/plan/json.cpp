#include "report/plan/json.hpp"

#include "cost_model/replay.hpp"
#include "report/json_values.hpp"
#include "report/plan/assumptions.hpp"
#include "report/plan/sentences.hpp"
#include "report/plan/tables.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json plan_result_json(const PlanAnswer& answer, const PlanResult& result) {
  Json json{{"break_even_runs_per_day", or_null(result.break_even_runs_per_day)},
            {"hosts", nullptr},
            {"monthly_usd", nullptr}};
  if (answer.question.has_volume) {
    json["hosts"] = json_of(result.best.hosts);
    json["monthly_usd"] = {{"all_cloud", result.all_cloud.usd()}, {"best", result.best.usd()}};
  }
  return json;
}

Json summary_json(const PlanAnswer& answer, const PlanResult& result) {
  Json json = plan_result_json(answer, result);
  json["break_even_sandbox_hours_per_day"] = or_null(answer.break_even_hours_per_day(result));
  if (answer.question.has_volume) json["monthly_usd"]["all_local"] = answer.all_local.usd();
  return json;
}

Json option_json(const PlanAnswer& answer, const Deployment& option) {
  constexpr std::array kLimits{"max_sandboxes", "max_vcpus", "max_memory_gib", "max_creates", "max_lifetime_s"};
  Json json;
  for (const auto& [name, cell] : measures_of(answer, option)) json[name] = json_of(cell);
  json["feasible"] = option.is_feasible;
  json["limits_exceeded"] = Json::array();
  for (const auto& [limit, needed, allowed] : answer.limits_exceeded_by(option)) {
    json["limits_exceeded"].push_back({{"limit", kLimits.at(static_cast<std::size_t>(limit))},
                                       {"needed", json_of(needed)},
                                       {"allowed", json_of(allowed)}});
  }
  return json;
}

Json growth_json(const PlanAnswer& answer) {
  if (!answer.question.growth) return nullptr;
  const FutureMonth* change = first_change(answer.months);
  Json json{{"changes_in_month", change == nullptr ? Json() : Json(change->month)}, {"months", Json::array()}};
  for (const FutureMonth& then : answer.months) {
    json["months"].push_back({{"month", then.month},
                              {"runs_per_day", then.runs_per_day},
                              {"hosts", json_of(then.best.hosts)},
                              {"monthly_usd", {{"all_cloud", then.all_cloud.usd()}, {"best", then.best.usd()}}}});
  }
  return json;
}

Json trace_json(const Workload& work) {
  if (!work.replay) return nullptr;
  return {{"runs", work.replay->runs},
          {"span_s", to_seconds(work.replay->span)},
          {"peak_runs", json_of(work.replay->peak_runs)}};
}

Json range_json(const std::optional<BreakEvenRange>& range) {
  return range ? Json::array({or_null(range->low), or_null(range->high)}) : Json();
}

}  // namespace

Json plan_json(const PlanAnswer& answer) {
  const PlanQuestion& question = answer.question;
  const Deployment& best = answer.result.best;
  const auto with_volume = [&](Json value) { return question.has_volume ? std::move(value) : Json(); };
  Json options;
  for (const PlanOption& option : answer.options()) options[option.name] = option_json(answer, option.deployment);

  Json json{{"recommendation", recommendation(question, answer.result, answer.range)}};
  json.update(summary_json(answer, answer.result));
  json.update({{"break_even_range", range_json(answer.range)},
               {"break_even_is_at_limit", answer.result.is_break_even_at_limit},
               {"utilisation", with_volume(or_null(best.utilisation))},
               {"overflow_share", with_volume(best.overflow_share)},
               {"usd_per_1000_runs", or_null(answer.usd_per_1000_runs(best))},
               {"runs_per_day", with_volume(question.work.runs_per_day)},
               {"duration_s", question.work.mean_duration_s},
               {"trace", trace_json(question.work)},
               {"counts_overheads", question.terms.counts_overheads},
               {"plain", summary_json(answer, answer.plain)},
               {"with_overheads", summary_json(answer, answer.result)},
               {"options", with_volume(options)},
               {"payback_month", or_null(answer.payback_month)},
               {"growth", growth_json(answer)},
               {"warnings", warnings_on(answer)},
               {"sensitivity", Json::array()},
               {"assumptions", Json::object()}});
  for (const auto& [input, value, result] : answer.sensitivity) {
    json["sensitivity"].push_back({{"input", name_of(input)}, {"value", value}});
    json["sensitivity"].back().update(plan_result_json(answer, result));
  }
  for (const Assumption& each : assumptions_of(question)) {
    json["assumptions"][each.name] = {
        {"value", json_of(each.value)}, {"source", each.origin.source}, {"date", each.origin.date}};
  }
  return json;
}

}  // namespace sandfleet
