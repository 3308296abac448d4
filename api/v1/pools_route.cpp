#include "api/v1/pools_route.hpp"

#include "api/common/fields.hpp"
#include "api/common/large_json.hpp"
#include "api/common/query.hpp"
#include "core/json_text.hpp"
#include "report/json_values.hpp"
#include "scheduler/scheduler.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

Json pool_json(const PoolStatus& pool) {
  return {{"template", pool.template_name},
          {"backend", pool.backend},
          {"ready", pool.ready},
          {"starting", pool.starting},
          {"busy", pool.busy},
          {"stopping", pool.stopping},
          {"dormant", pool.is_dormant},
          {"target", pool.target},
          {"reason", name_of(pool.reason)},
          {"why", describe(pool.reason)},
          {"warm_min", pool.goal.warm_min},
          {"warm_max", pool.goal.warm_max},
          {"hit_target", pool.goal.hit_target},
          {"hit_rate", or_null(pool.hit_rate)},
          {"expected_runs_per_s", pool.expected_runs_per_second},
          {"hinted_runs", pool.hinted_runs},
          {"start_ms", pool.start_time ? Json(static_cast<double>(pool.start_time->count()) / 1000) : Json()},
          {"available", !pool.failure || !pool.failure->is_unavailable},
          {"error", pool.failure ? Json(pool.failure->cause) : Json()},
          {"shortage", or_null(pool.shortage)}};
}

}  // namespace

Task<HttpResponse> get_pools(Call& call) {
  Query query(call.exchange.query());
  const bool wants_only_active = query.flag("active");
  query.refuse_the_rest();
  std::vector<PoolStatus> pools = call.api.scheduler.pools();
  if (wants_only_active) std::erase_if(pools, [](const PoolStatus& pool) { return pool.is_dormant; });
  Json reply{{"daemon", call.api.name},
             {"pools", Json::array()},
             {"queued", call.api.scheduler.queued()},
             {"reloads", call.api.reloads.count},
             {"reload_error", or_null(call.api.reloads.error)}};
  std::function<std::string()> write = [&] {
    Json whole = std::move(reply);
    for (const PoolStatus& pool : pools) whole["pools"].push_back(pool_json(pool));
    return to_text(whole);
  };
  std::string body = co_await render(call.exchange, pools.size() * kListItemWeight, std::move(write));
  co_return HttpResponse{.body = std::move(body)};
}

Task<HttpResponse> post_hint(Call& call) {
  call.count_request();
  or_throw(call.api.scheduler.tenants().check_template(call.caller.tenant, call.segments[0]));
  or_throw(call.api.scheduler.tenants().check_budget(call.caller.tenant));
  Fields fields = co_await read_fields(call.exchange);
  const int runs = fields.integer("runs", 1, 1'000'000).value_or(1);
  const Duration within = fields.seconds("within_s").value_or(std::chrono::seconds(10));
  require(within <= std::chrono::hours(1), "within_s", "must be at most 3600");
  fields.refuse_the_rest();
  std::ignore = or_throw(call.api.scheduler.find_template(call.segments[0]));
  const int accepted_runs = call.api.scheduler.tenants().believe_hint(call.caller.tenant, runs, within);
  const PoolStatus pool =
      or_throw(call.api.scheduler.hint(call.segments[0], accepted_runs, within, call.caller.tenant));
  // A pool's figures reveal every tenant's traffic, so only a caller who may see all tenants gets them.
  co_return call.caller.sees_all() ? HttpResponse{.body = to_text(pool_json(pool))} : no_content();
}

}  // namespace sandfleet
