#include "api/v1/activity_routes.hpp"

#include "async/clock.hpp"
#include "core/json_text.hpp"
#include "core/timestamp.hpp"
#include "cost_model/capacity.hpp"
#include "report/json_values.hpp"
#include "store/runs.hpp"
#include "store/snapshot.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kLatestRuns = 20;

Json measures(const Activity::Step& step) {
  const auto percentile = [&step](int percent) {
    const std::optional<Duration> time = step.latency.percentile(percent);
    return time ? Json(to_seconds(*time) * 1000) : Json();
  };
  return {{"runs", step.runs}, {"warm_runs", step.warm_runs}, {"p50_ms", percentile(50)}, {"p99_ms", percentile(99)}};
}

Json load_json(const Activity::Step& all, Duration window, const PlanTerms& terms) {
  const auto runs = static_cast<double>(all.runs);
  const Workload work{runs * 86'400 / to_seconds(window), to_seconds(all.busy) / std::max(1.0, runs)};
  const bool can_compare = work.mean_duration_s > 0 && work.is_within_limits();
  return {{"runs_per_day", work.runs_per_day},
          {"mean_duration_s", work.mean_duration_s},
          {"break_even_runs_per_day", or_null(can_compare ? break_even_runs_per_day(work, terms) : std::nullopt)},
          {"provider", terms.cloud.name}};
}

Task<HttpResponse> get_activity(Call& call) {
  const Instant now = call.api.clock.now();
  Json steps = Json::array();
  Activity::Step all{now};
  for (const Activity::Step& step : call.api.activity.steps_until(now)) {
    steps.emplace_back(measures(step))["start"] = timestamp(call.api.clock.to_wall_time(step.start));
    all.start = std::min(all.start, step.start);
    all.runs += step.runs;
    all.warm_runs += step.warm_runs;
    all.busy += step.busy;
    all.latency.add(step.latency);
  }
  const Duration window = std::max(now - all.start, Activity::kStep);
  Json reply{{"window_s", to_seconds(window)},
             {"total", measures(all)},
             {"step_s", to_seconds(Activity::kStep)},
             {"steps", steps}};
  std::function<void()> add_the_rest = [&] {
    reply["load"] = load_json(all, window, call.api.comparison);
    Json& runs = reply["runs"] = Json::array();
    for (const RunRow& run : latest_runs(LedgerSnapshot(call.api.ledger_path, std::nullopt), kLatestRuns))
      runs.push_back(run_json(run));
  };
  co_await call.api.ledger_reader.run(call.caller.tenant, std::move(add_the_rest));
  co_return HttpResponse{.body = to_text(reply)};
}

Task<HttpResponse> get_run(Call& call) {
  if (!call.caller.sees_all()) call.count_request();
  std::optional<RunRow> run;
  std::function<void()> find = [&] {
    run = find_run(LedgerSnapshot(call.api.ledger_path, std::nullopt), call.segments[0]);
  };
  co_await call.api.ledger_reader.run(call.caller.tenant, std::move(find));
  if (!run || (!call.caller.sees_all() && run->payer.tenant != call.caller.tenant)) {
    throw Refused(RefusalCode::not_found, no_such_run(call.segments[0]));
  }
  co_return HttpResponse{.body = to_text(run_json(*run))};
}

}  // namespace

std::vector<Route> activity_routes() {
  return {{"GET", "/v1/runs/*", get_run, Route::nothing_more, Route::any_key},
          {"GET", "/v1/activity", get_activity, Route::nothing_more, Route::fleet}};
}

}  // namespace sandfleet
