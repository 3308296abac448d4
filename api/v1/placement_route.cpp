#include "api/v1/placement_route.hpp"

#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "cost_model/budget.hpp"
#include "cost_model/capacity.hpp"
#include "report/json_values.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json model_json(const Workload& work, const PlanTerms& terms) {
  const Deployment best = cheapest_option(work, terms);
  return {{"provider", terms.cloud.name},
          {"cloud_usd_per_sandbox_hour", terms.cloud.rate_of(terms.size_billed()) * 3600},
          {"host_usd_per_month", terms.host_usd_per_month()},
          {"ops_usd_per_month", terms.ops_usd_per_month.value},
          {"slots_per_host", terms.slots_per_host()},
          {"all_cloud_usd_per_month", with_hosts(work, terms, 0).usd()},
          {"one_host_usd_per_month", with_hosts(work, terms, 1).usd()},
          {"best_usd_per_month", best.usd()},
          {"best_plan", best.plan ? Json(terms.cloud.plans[*best.plan].name) : Json()}};
}

Json placement_json(const PlacementStatus& status) {
  const Placer& placer = status.placer;
  const Workload work = placer.workload();
  const std::optional<PlanTerms> terms = work.is_within_limits() ? placer.terms() : std::nullopt;
  return {{"local_share", placer.local_share()},
          {"reason", name_of(status.reason)},
          {"runs_per_day", work.runs_per_day},
          {"mean_duration_s", work.mean_duration_s},
          {"measured_s", placer.measured().seconds},
          {"break_even_runs_per_day", or_null(terms ? break_even_runs_per_day(work, *terms) : std::nullopt)},
          {"committed_hosts", placer.settings().committed_hosts},
          {"hosts_wanted", status.hosts_wanted},
          {"host_needed_for", status.host_needed_for},
          {"model", terms ? model_json(work, *terms) : Json()}};
}

Json budget_json(const Budget::Balance& balance) {
  return {{"cap_usd", or_null(balance.cap_usd)},
          {"spent_usd", balance.spent_usd},
          {"reserved_usd", balance.reserved_usd},
          {"ends_at", timestamp(balance.period.end)}};
}

}  // namespace

Task<HttpResponse> get_placement(Call& call) {
  const PlacementStatus status = call.api.scheduler.placement();
  const std::array<Budget::Balance, 2> budget = call.api.budget.balances(call.api.clock.wall_time());
  Json reply;
  std::function<void()> search_for_break_even = [&] { reply = placement_json(status); };
  co_await call.api.ledger_reader.run(call.caller.tenant, std::move(search_for_break_even));
  reply["budget"] = {{"day", budget_json(budget[0])}, {"month", budget_json(budget[1])}};
  co_return HttpResponse{.body = to_text(reply)};
}

}  // namespace sandfleet
