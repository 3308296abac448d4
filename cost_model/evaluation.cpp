#include "cost_model/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cost_model/replay.hpp"

namespace sandfleet {
namespace {

Variation vary(Variation::Input input, double factor, Workload work, PlanTerms terms) {
  double value = 0;
  switch (input) {
    case Variation::Input::runs_per_day:
      value = work.runs_per_day *= factor;
      break;
    case Variation::Input::duration_s:
      value = work.mean_duration_s *= factor;
      break;
    case Variation::Input::host_usd_per_month:
      terms.host.usd_per_hour.value *= factor;
      terms.host.upfront_usd.value *= factor;
      value = terms.host_usd_per_month();
      break;
    case Variation::Input::ops_usd_per_month:
      value = terms.ops_usd_per_month.value *= factor;
      break;
  }
  return {input, value, evaluate_plan(work, terms)};
}

Workload grown(const Workload& work, double growth, int months) {
  return work.at_volume(work.runs_per_day * std::pow(1 + growth, months));
}

// The same traffic at its most uneven: the rate swings as far as the sample could have hidden, and bursts grow with the
// volume.
Workload least_even(Workload work) {
  ArrivalPattern& pattern = work.sample.pattern;
  for (const ArrivalPattern::Level& level : std::exchange(pattern.levels, {})) {
    for (const double factor : {1 - pattern.unseen_swing, 1 + pattern.unseen_swing}) {
      pattern.levels.push_back({level.rate * factor, level.time_share / 2});
    }
  }
  work.sample.bursts_grow = true;
  return work;
}

// The monthly cost with `hosts` hosts, with a cloud account only if they need one.
double usd_with_hosts(const Workload& work, const PlanTerms& terms, double hosts) {
  const Deployment mix = with_hosts(work, terms, hosts);
  const bool are_enough = terms.counts_overheads && all_local(work, terms).hosts <= hosts;
  return are_enough ? mix.own_usd() : mix.usd();
}

}  // namespace

PlanResult evaluate_plan(const Workload& work, const PlanTerms& terms) {
  PlanResult result{break_even_runs_per_day(work, terms), with_hosts(work, terms, 0), cheapest_option(work, terms)};
  if (result.break_even_runs_per_day) {
    const Workload then = work.at_volume(std::max(0.01, *result.break_even_runs_per_day));
    result.is_break_even_at_limit = !with_hosts(then, terms, 0).is_feasible;
  }
  return result;
}

BreakEvenRange break_even_range(const Workload& work, const PlanTerms& terms, bool is_duration_sampled) {
  constexpr double kStandardErrors = 2.5;
  const double error_factor = is_duration_sampled ? std::exp(kStandardErrors * work.replay->cost_error) : 1;
  Workload by_formula = work;
  by_formula.replay.reset();

  double low = break_even_runs_per_day(work, terms).value_or(kNoLimit);
  double high = low;
  for (Workload other : {by_formula, least_even(by_formula)}) {
    for (const double factor : {1 / error_factor, error_factor}) {
      other.mean_duration_s = work.mean_duration_s * factor;
      const double volume = break_even_runs_per_day(other, terms).value_or(kNoLimit);
      low = std::min(low, volume);
      high = std::max(high, volume);
    }
  }
  const auto unless_never = [](double volume) { return std::isfinite(volume) ? std::optional(volume) : std::nullopt; };
  return {unless_never(low), unless_never(high)};
}

std::vector<Variation> sensitivity(const Workload& work, const PlanTerms& terms) {
  using enum Variation::Input;
  std::vector<Variation> variations;
  for (const auto input : {runs_per_day, duration_s, host_usd_per_month, ops_usd_per_month}) {
    for (const double factor : {0.5, 2.0}) variations.push_back(vary(input, factor, work, terms));
  }
  std::erase_if(variations, [](const Variation& each) { return each.value == 0; });
  return variations;
}

std::vector<FutureMonth> project(const Workload& work, const PlanTerms& terms, double growth) {
  std::vector<FutureMonth> months;
  for (int month = 0; month <= kMonthsAhead; ++month) {
    const Workload then = grown(work, growth, month);
    if (!then.is_within_limits()) break;
    months.push_back({month, then.runs_per_day, with_hosts(then, terms, 0), cheapest_option(then, terms)});
  }
  return months;
}

const FutureMonth* first_change(const std::vector<FutureMonth>& months) {
  const auto differs = [&](const FutureMonth& then) { return then.best.hosts != months.front().best.hosts; };
  const auto found = std::ranges::find_if(months, differs);
  return found == months.end() ? nullptr : &*found;
}

std::optional<int> payback_month(const Workload& work, const PlanTerms& terms, double hosts, double growth) {
  const double bought = hosts - terms.committed_hosts.value;
  double owed_usd = bought * terms.host.upfront_usd.value;
  if (owed_usd <= 0) return std::nullopt;
  for (int month = 1; month <= terms.host.term_months.value; ++month) {
    const Workload then = grown(work, growth, month - 1);
    if (!then.is_within_limits()) break;
    const double running_usd = usd_with_hosts(then, terms, hosts) - (bought * terms.host_upfront_usd_per_month());
    owed_usd -= usd_with_hosts(then, terms, terms.committed_hosts.value) - running_usd;
    if (owed_usd <= 0) return month;
  }
  return std::nullopt;
}

}  // namespace sandfleet
