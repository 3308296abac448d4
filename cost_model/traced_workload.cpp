#include "cost_model/traced_workload.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "pool/simulation.hpp"

namespace sandfleet {
namespace {

// Bounds the simulation to about a second of CPU. The pool's sizer decides at each run and in each second.
constexpr std::int64_t kMostDecisions = 500'000;

double runs_per_day_of(std::size_t runs, Duration span) {
  return static_cast<double>(runs) * 86'400 / to_seconds(span);
}

// The part of the trace that is simulated, shifted to begin with its first run. An extra arrival marks its end.
Trace excerpt_of(const Trace& trace, Duration span) {
  const Duration first = trace.arrivals.front().at;
  Trace excerpt;
  Duration end = span;
  for (const Trace::Arrival& run : trace.arrivals) {
    end = std::min<Duration>(span, std::chrono::seconds(kMostDecisions - std::ssize(excerpt.arrivals)));
    if (run.at - first > end) break;
    excerpt.arrivals.push_back({run.at - first});
  }
  excerpt.arrivals.push_back({std::max({end, excerpt.arrivals.back().at, Duration(1)})});
  return excerpt;
}

// Runs the daemon's own sizer over the trace, and sets `burst_readiness` and `pool_correction` so that the formulas
// agree with it.
void calibrate_pool(Sample& sample, const Trace& trace, Duration span, const PlanTerms& terms, BurstWindows windows) {
  const Trace excerpt = excerpt_of(trace, span);
  const Duration length = excerpt.arrivals.back().at;
  const auto runs = std::span(excerpt.arrivals).first(excerpt.arrivals.size() - 1);
  Workload work{.runs_per_day = runs_per_day_of(runs.size(), length), .sample = {}};
  work.sample.pattern = fit_pattern(runs, length, windows);

  const PoolGoal goal = terms.pool_goal();
  const SizingGoal sizing{static_cast<int>(goal.least), static_cast<int>(std::min<double>(goal.most, kMostWarm)),
                          terms.hit_target.value};
  const Simulated simulated = simulate_adaptive(excerpt, {.time = windows.start}, sizing);
  const double size = (simulated.waste_s / to_seconds(length)) + (work.runs_per_second() * goal.start_s);

  const auto size_with = [&](double readiness) {
    work.sample.burst_readiness = readiness;
    return work.pool_size(goal);
  };
  const double never_ready = size_with(0);
  const double always_ready = size_with(1);
  if (always_ready > never_ready) {
    sample.burst_readiness = std::clamp((size - never_ready) / (always_ready - never_ready), 0.0, 1.0);
  }
  sample.pool_correction = size / size_with(sample.burst_readiness);
}

}  // namespace

Workload traced_workload(const Trace& trace, Duration span, const PlanTerms& terms, ReplayRules rules) {
  if (!rules.weigh) rules.weigh = [&](Trace::Size) { return RunWeight{terms.slots_per_host()}; };
  rules.window = from_seconds(terms.cloud.create_window_s.value);
  auto replay = std::make_shared<const Replay>(replay_trace(trace, span, rules));

  const BurstWindows windows{from_seconds(replay->mean_duration_s()), from_seconds(terms.cloud.cold_start_s.value),
                             rules.window};
  Sample sample{.runs_per_day = runs_per_day_of(replay->runs, span),
                .pattern = fit_pattern(trace.arrivals, span, windows),
                .size_dispersion = terms.size_mix ? terms.size_mix->dispersion : 0};
  // For Poisson arrivals the sizer settles on the formula's pool size, so a short simulation would add only noise.
  const bool has_sizer = !terms.given_warm_sandboxes && terms.most_warm_sandboxes > 0 && windows.start > Duration(0);
  if (has_sizer && !sample.pattern.is_poisson()) calibrate_pool(sample, trace, span, terms, windows);
  const double runs_per_day = sample.runs_per_day;
  const double mean_duration_s = replay->mean_duration_s();
  return {runs_per_day, mean_duration_s, std::move(replay), std::move(sample)};
}

}  // namespace sandfleet
