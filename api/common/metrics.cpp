#include "api/common/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <set>
#include <tuple>

#include "api/common/services.hpp"
#include "async/clock.hpp"
#include "cost_model/budget.hpp"
#include "scheduler/scheduler.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet {

using prometheus::Counter;
using prometheus::Family;

namespace {

// A timer's lateness is a sample of the delay that any event meets. Each probe wakes an idle daemon, so probes are
// rare.
constexpr Duration kLagProbeEvery = std::chrono::milliseconds(500);

// A template's runs take over 30 series, and there can be thousands of on-demand templates. So only this many of those
// get series of their own. The rest share a label that no template can have as its name.
constexpr std::size_t kMostOnDemandLabels = 100;
constexpr const char* kOtherTemplates = "(other)";

template <typename Metric>
Family<Metric>& family(prometheus::Registry& registry, prometheus::detail::Builder<Metric> builder,
                       const std::string& name, const std::string& help) {
  return builder.Name("sandfleet_" + name).Help(help).Register(registry);
}

// The gauges are made anew for each scrape, so that a pool that has gone, or a reason that has passed, leaves no series
// behind.
std::vector<prometheus::MetricFamily> collect_state(const Services& services) {
  prometheus::Registry registry;
  const auto set = [&](const std::string& name, const std::string& help, const prometheus::Labels& labels,
                       double value) { family(registry, prometheus::BuildGauge(), name, help).Add(labels).Set(value); };
  const std::vector<PoolStatus> pools = services.scheduler.pools();
  set("dormant_pools", "Pools that have no process until their next use", {},
      static_cast<double>(std::ranges::count_if(pools, &PoolStatus::is_dormant)));
  for (const PoolStatus& pool : pools) {
    if (pool.is_dormant && !pool.failure) continue;
    const prometheus::Labels labels{{"template", pool.template_name}, {"backend", pool.backend}};
    const auto with = [&labels](const std::string& name, std::string_view value) {
      prometheus::Labels more = labels;
      more[name] = value;
      return more;
    };
    for (const auto& [state, count] : {std::pair{"ready", pool.ready}, std::pair{"starting", pool.starting},
                                       std::pair{"busy", pool.busy}, std::pair{"stopping", pool.stopping}}) {
      set("sandboxes", "Sandboxes in each state", with("state", state), count);
    }
    set("pool_failing", "1 while its starts fail or its template is unavailable", labels, pool.failure ? 1 : 0);
    set("pool_short_of_room", "1 while its pods wait for a node or a quota", labels, pool.shortage ? 1 : 0);
    set("pool_target", "Unused sandboxes that the pool aims for", labels, pool.target);
    set("pool_target_reason", "1 for what decides the target", with("reason", name_of(pool.reason)), 1);
    set("pool_hit_target", "The share of runs that should find a sandbox ready", labels, pool.goal.hit_target);
    set("pool_expected_runs_per_second", "The forecast", labels, pool.expected_runs_per_second);
    set("pool_hinted_runs", "Runs announced and still to come", labels, static_cast<double>(pool.hinted_runs));
    if (pool.start_time) set("pool_start_seconds", "The recent mean start time", labels, to_seconds(*pool.start_time));
    family(registry, prometheus::BuildCounter(), "start_failures_total", "Starts that failed")
        .Add(labels)
        .Increment(static_cast<double>(pool.failed_starts));
  }
  const PlacementStatus placement = services.scheduler.placement();
  set("hosts_wanted", "0 when the host can be released", {}, placement.hosts_wanted);
  set("placement_local_share", "Of the work that may leave, what goes to the host first", {},
      placement.placer.local_share());
  set("placement_runs_per_day", "The recent volume of that work", {}, placement.placer.workload().runs_per_day);
  for (const Budget::Balance& budget : services.budget.balances(services.clock.wall_time())) {
    const prometheus::Labels period{{"period", budget.unit == TimeUnit::day ? "day" : "month"}};
    set("cloud_spent_usd", "What the clouds have cost in the period", period, budget.spent_usd);
    set("cloud_reserved_usd", "What their sandboxes could still cost", period, budget.reserved_usd);
    if (budget.cap_usd) set("cloud_budget_usd", "The cap on those two together", period, *budget.cap_usd);
  }
  set("leases", "Long-lived sandboxes", {}, static_cast<double>(services.sandboxes.count()));
  set("queue_length", "Runs waiting for a sandbox", {}, static_cast<double>(services.scheduler.queued()));
  set("ready", "1 while /readyz gives 200", {}, services.scheduler.unready_reason() ? 0 : 1);
  set("ledger_writable", "0 while the ledger cannot be written", {}, services.ledger.failure() ? 0 : 1);
  set("config_reload_ok", "0 if the last reload of the config failed", {}, services.reloads.error ? 0 : 1);
  return registry.Collect();
}

}  // namespace

struct Metrics::Families {
  // Finding a series by its labels costs more than updating it, so the series that a run updates are cached.
  struct RunSeries {
    Counter& runs;
    Counter& placements;
    Counter& cost;
    prometheus::Histogram& wait;
    prometheus::Histogram& duration;
  };

  std::string label_of(const std::string& template_name, const Scheduler& scheduler) {
    if (!scheduler.is_on_demand(template_name)) return template_name;
    if (on_demand_labels.size() < kMostOnDemandLabels) on_demand_labels.insert(template_name);
    return on_demand_labels.contains(template_name) ? template_name : kOtherTemplates;
  }

  RunSeries& series_of(const std::string& template_name, const RunResult& run, const Scheduler& scheduler) {
    const auto key = std::make_tuple(template_name, run.backend, run.status, run.warm, run.placement);
    if (const auto found = run_series.find(key); found != run_series.end()) return found->second;

    const prometheus::Histogram::BucketBoundaries seconds{0.0001, 0.0005, 0.001, 0.002, 0.005, 0.01,
                                                          0.025,  0.1,    0.5,   2,     10,    60};
    const prometheus::Labels pool{{"template", label_of(template_name, scheduler)}, {"backend", run.backend}};
    prometheus::Labels outcome = pool;
    outcome.insert({{"status", std::string(name_of(run.status))}, {"warm", run.warm ? "true" : "false"}});
    prometheus::Labels reason = pool;
    reason["reason"] = name_of(run.placement);
    const RunSeries series{runs.Add(outcome), placements.Add(reason), cost.Add(pool), wait.Add(pool, seconds),
                           duration.Add(pool, seconds)};
    return run_series.emplace(key, series).first->second;
  }

  prometheus::Registry registry;
  Family<Counter>& runs = family(registry, prometheus::BuildCounter(), "runs_total", "Runs that were answered");
  Family<Counter>& placements =
      family(registry, prometheus::BuildCounter(), "placements_total", "Why runs went where they did");
  Family<Counter>& cost =
      family(registry, prometheus::BuildCounter(), "run_cost_usd_total", "Cost of the runs' busy time");
  Family<Counter>& refusals =
      family(registry, prometheus::BuildCounter(), "refusals_total", "Runs and tool calls that were refused");
  Family<Counter>& tool_calls =
      family(registry, prometheus::BuildCounter(), "tool_calls_total", "Tool calls that were carried out");
  Family<prometheus::Histogram>& wait =
      family(registry, prometheus::BuildHistogram(), "run_wait_seconds", "Time to get a sandbox");
  Family<prometheus::Histogram>& duration =
      family(registry, prometheus::BuildHistogram(), "run_duration_seconds", "Time that it was held");
  prometheus::Histogram& loop_lag =
      family(registry, prometheus::BuildHistogram(), "event_loop_lag_seconds", "How late the event loop ran a timer")
          .Add({}, prometheus::Histogram::BucketBoundaries{0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2, 10});
  std::map<std::tuple<std::string, std::string, RunStatus, bool, PlacementReason>, RunSeries> run_series;
  std::set<std::string> on_demand_labels;
};

Metrics::Metrics(Clock& clock, const Scheduler& scheduler)
    : families_(std::make_unique<Families>()),
      clock_(clock),
      scheduler_(scheduler),
      lag_probe_due_(clock.now() + kLagProbeEvery),
      lag_probe_(clock.after(kLagProbeEvery, [this] { measure_lag(); })) {}

Metrics::~Metrics() = default;

void Metrics::measure_lag() {
  const Instant now = clock_.now();
  families_->loop_lag.Observe(to_seconds(now - lag_probe_due_));
  lag_probe_due_ = now + kLagProbeEvery;
  lag_probe_->set(lag_probe_due_);
}

void Metrics::count(const std::string& template_name, const RunResult& run) {
  const Families::RunSeries& series = families_->series_of(template_name, run, scheduler_);
  series.runs.Increment();
  series.placements.Increment();
  series.cost.Increment(run.cost_usd);
  series.wait.Observe(to_seconds(run.wait));
  series.duration.Observe(to_seconds(run.run));
}

void Metrics::count(const Refusal& refusal) {
  families_->refusals.Add({{"code", std::string(name_of(refusal.code))}}).Increment();
}

void Metrics::count_tool_call(std::string_view route, RunStatus status) {
  families_->tool_calls.Add({{"route", std::string(route)}, {"status", std::string(name_of(status))}}).Increment();
}

std::string Metrics::scrape(const Services& services) const {
  const prometheus::TextSerializer text;
  return text.Serialize(families_->registry.Collect()) + text.Serialize(collect_state(services));
}

}  // namespace sandfleet
