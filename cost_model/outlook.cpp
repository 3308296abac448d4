#include "cost_model/outlook.hpp"

#include <algorithm>
#include <cmath>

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
  return {input, value, judge(work, terms)};
}

Workload grown(const Workload& work, double growth, int months) {
  return work.at_volume(work.runs_per_day * std::pow(1 + growth, months));
}

}  // namespace

Verdict judge(const Workload& work, const PlanTerms& terms) {
  return {break_even_runs_per_day(work, terms), with_hosts(work, terms, 0), cheapest_mix(work, terms)};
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
    months.push_back({month, then.runs_per_day, with_hosts(then, terms, 0), cheapest_mix(then, terms)});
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
    const double running_usd = with_hosts(then, terms, hosts).usd() - (bought * terms.host_upfront_usd_per_month());
    owed_usd -= with_hosts(then, terms, terms.committed_hosts.value).usd() - running_usd;
    if (owed_usd <= 0) return month;
  }
  return std::nullopt;
}

}  // namespace sandfleet
