#include "api/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <tuple>

#include "scheduler/scheduler.hpp"

namespace sandfleet {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

struct Metrics::Families {
  // Finding a series by its labels costs more than updating it, so a run's are looked up once.
  struct RunSeries {
    Counter& runs;
    Counter& cost;
    Histogram& wait;
    Histogram& duration;
  };

  template <typename Metric>
  Family<Metric>& family(prometheus::detail::Builder<Metric> builder, const std::string& name,
                         const std::string& help) {
    return builder.Name("sandfleet_" + name).Help(help).Register(registry);
  }

  RunSeries& series_of(const std::string& template_name, const RunResult& run) {
    const auto key = std::make_tuple(template_name, run.backend, run.status, run.warm);
    if (const auto found = run_series.find(key); found != run_series.end()) return found->second;

    const Histogram::BucketBoundaries seconds{0.0001, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2, 10, 60};
    const prometheus::Labels pool{{"template", template_name}, {"backend", run.backend}};
    prometheus::Labels outcome = pool;
    outcome.insert({{"status", std::string(name_of(run.status))}, {"warm", run.warm ? "true" : "false"}});
    const RunSeries series{runs.Add(outcome), cost.Add(pool), wait.Add(pool, seconds), duration.Add(pool, seconds)};
    return run_series.emplace(key, series).first->second;
  }

  prometheus::Registry registry;
  Family<Counter>& runs = family(prometheus::BuildCounter(), "runs_total", "Runs that were answered");
  Family<Counter>& cost = family(prometheus::BuildCounter(), "run_cost_usd_total", "Cost of the runs' busy time");
  Family<Counter>& refusals = family(prometheus::BuildCounter(), "refusals_total", "Runs that were refused");
  Family<Counter>& failures = family(prometheus::BuildCounter(), "start_failures_total", "Starts that failed");
  Family<Histogram>& wait = family(prometheus::BuildHistogram(), "run_wait_seconds", "Time to get a sandbox");
  Family<Histogram>& duration = family(prometheus::BuildHistogram(), "run_duration_seconds", "Time that it was held");
  Family<Gauge>& sandboxes = family(prometheus::BuildGauge(), "sandboxes", "Sandboxes in each state");
  Family<Gauge>& targets = family(prometheus::BuildGauge(), "pool_target", "Unused sandboxes that the pool aims for");
  Gauge& queued = family(prometheus::BuildGauge(), "queue_length", "Runs waiting for a sandbox").Add({});
  Gauge& ready = family(prometheus::BuildGauge(), "ready", "1 while /readyz gives 200").Add({});
  std::map<std::tuple<std::string, std::string, RunStatus, bool>, RunSeries> run_series;
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}

Metrics::~Metrics() = default;

void Metrics::count(const std::string& template_name, const RunResult& run) {
  const Families::RunSeries& series = families_->series_of(template_name, run);
  series.runs.Increment();
  series.cost.Increment(run.cost_usd);
  series.wait.Observe(to_seconds(run.wait));
  series.duration.Observe(to_seconds(run.run));
}

void Metrics::count(const Refusal& refusal) {
  families_->refusals.Add({{"code", std::string(name_of(refusal.code))}}).Increment();
}

std::string Metrics::scrape(const Scheduler& scheduler) {
  for (const PoolStatus& pool : scheduler.pools()) {
    prometheus::Labels labels{{"template", pool.template_name}, {"backend", pool.backend}};
    families_->targets.Add(labels).Set(pool.target);
    Counter& failures = families_->failures.Add(labels);
    failures.Increment(static_cast<double>(pool.failed_starts) - failures.Value());
    for (const auto& [state, count] : {std::pair{"ready", pool.ready}, std::pair{"starting", pool.starting},
                                       std::pair{"busy", pool.busy}, std::pair{"stopping", pool.stopping}}) {
      labels["state"] = state;
      families_->sandboxes.Add(labels).Set(count);
    }
  }
  families_->queued.Set(static_cast<double>(scheduler.queued()));
  families_->ready.Set(scheduler.unready_reason() ? 0 : 1);
  return prometheus::TextSerializer().Serialize(families_->registry.Collect());
}

}  // namespace sandfleet
