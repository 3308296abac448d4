#include "report/plan/charts.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "cost_model/replay.hpp"

namespace sandfleet {
namespace {

// A range of volumes around the workload's own and the break-even, which includes both.
std::set<double> volumes_to_draw(const Workload& work, const PlanResult& result) {
  std::set<double> volumes{work.runs_per_day, result.break_even_runs_per_day.value_or(0)};
  volumes.erase(0);
  if (volumes.empty()) volumes.insert(std::min(10 * 86'400 / work.mean_duration_s, kMostRunsPerDay / 10));
  const double least = *volumes.begin() / 5;
  const double most = *volumes.rbegin() * 8;
  constexpr int kSteps = 90;
  for (int step = 0; step <= kSteps; ++step) volumes.insert(least * std::pow(most / least, double(step) / kSteps));
  return volumes;
}

}  // namespace

Chart cost_against_volume(const PlanQuestion& question, const PlanResult& result) {
  const PlanTerms& terms = question.terms;
  Chart chart{.title = "Monthly cost against volume",
              .x = {"Runs a day", Unit::count, true},
              .y = {"Cost a month", Unit::usd, true},
              .series = {{"Cheapest"}, {"All cloud"}, {"All local"}}};
  for (const double volume : volumes_to_draw(question.work, result)) {
    const Workload work = question.work.at_volume(volume);
    chart.series[0].points.push_back({volume, cheapest_option(work, terms).usd()});
    if (const Deployment cloud = with_hosts(work, terms, 0); cloud.is_feasible) {
      chart.series[1].points.push_back({volume, cloud.usd()});
    }
    chart.series[2].points.push_back({volume, all_local(work, terms).usd()});
  }
  std::erase_if(chart.series, [](const Series& series) { return series.points.empty(); });
  if (question.work.runs_per_day > 0) {
    chart.markers.push_back({"You are here", {question.work.runs_per_day, result.best.usd()}});
  }
  if (const double volume = result.break_even_runs_per_day.value_or(0); volume > 0) {
    chart.markers.push_back({"Break-even", {volume, cheapest_option(question.work.at_volume(volume), terms).usd()}});
  }
  return chart;
}

Chart spend_ahead(const PlanAnswer& answer) {
  constexpr int kMonthsDrawn = 24;
  const PlanResult& now = answer.result;
  const double upfront_usd = answer.question.terms.host.upfront_usd.value;
  Chart chart{.title = "Spend over time, added up",
              .x = {"Months from now"},
              .y = {"Spent", Unit::usd},
              .series = {{"Cheapest of each month"}, {"All cloud"}}};
  double mix_usd = 0;
  double cloud_usd = 0;
  double hosts = answer.question.terms.committed_hosts.value;
  const int last = std::min<int>(
      kMonthsDrawn, upfront_usd > 0 ? static_cast<int>(answer.question.terms.host.term_months.value) : kMonthsDrawn);
  for (int month = 0; month <= std::max(last, answer.payback_month.value_or(0)); ++month) {
    if (answer.question.growth && month >= std::ssize(answer.months)) break;
    const FutureMonth then = answer.question.growth ? answer.months[month] : FutureMonth{0, 0, now.all_cloud, now.best};
    // The upfront price counts in the month in which it is paid, instead of being spread out.
    mix_usd += std::max(0.0, then.best.hosts - hosts) * upfront_usd;
    hosts = std::max(hosts, then.best.hosts);
    chart.series[0].points.push_back({double(month), mix_usd});
    chart.series[1].points.push_back({double(month), cloud_usd});
    const double bought = std::max(0.0, then.best.hosts - answer.question.terms.committed_hosts.value);
    mix_usd += then.best.usd() - (bought * answer.question.terms.host_upfront_usd_per_month());
    cloud_usd += then.all_cloud.usd();
  }
  return chart;
}

Chart busy_against_idle(const PlanAnswer& answer) {
  Chart chart{.title = "Busy against idle: the time that is paid for",
              .kind = Chart::Kind::stacked_bars,
              .y = {"Sandbox-hours a day"},
              .series = {{"Busy on hosts"},
                         {"Busy in the cloud"},
                         {"Starting in the cloud"},
                         {"Idle in the cloud"},
                         {"Idle on hosts"}}};
  for (const auto& [name, title, option] : answer.options()) {
    const double slots = option.hosts * answer.question.terms.slots_per_host();
    const double busy = slots * option.utilisation.value_or(0);
    auto series = chart.series.begin();
    for (const double mean : {busy, option.cloud_busy, option.cloud_starting, option.cloud_idle, slots - busy}) {
      (series++)->points.push_back({static_cast<double>(chart.categories.size()), 24 * mean});
    }
    chart.categories.emplace_back(title);
  }
  std::erase_if(chart.series, [](const Series& series) {
    return std::ranges::all_of(series.points, [](Point point) { return point.y == 0; });
  });
  return chart;
}

Chart runs_over_time(const PlanAnswer& answer) {
  const Replay& replay = *answer.question.work.replay;
  const double hours = to_seconds(replay.span) / 3600;
  Chart chart{.title = "The most runs at once, as recorded",
              .x = {"Hours from the start"},
              .y = {"Runs"},
              .series = {{"Peak"}, {"Mean"}}};
  for (const double peak : replay.timeline) {
    const double at = hours * (static_cast<double>(chart.series[0].points.size()) + 0.5) / Replay::kTimelineParts;
    chart.series[0].points.push_back({at, peak});
    chart.series[1].points.push_back({at, replay.load});
  }
  return chart;
}

}  // namespace sandfleet
