#include "cost_model/workload.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "cost_model/queueing.hpp"

namespace sandfleet {
namespace {

constexpr double kPeakChance = 0.001;

double mean_duration_of(const Replay& replay) {
  return replay.load() * to_seconds(replay.span()) / static_cast<double>(replay.trace().arrivals.size());
}

}  // namespace

Workload Workload::at_volume(double other_runs_per_day) const {
  Workload other = *this;
  other.runs_per_day = other_runs_per_day;
  return other;
}

Overflow Workload::overflow(double slots) const {
  if (replay) return replay->overflow(slots, load());
  const double share = share_overflowing(slots, load());
  return {share, share};
}

double Workload::longest_run_s() const {
  return replay ? to_seconds(replay->longest_run()) * mean_duration_s / mean_duration_of(*replay) : mean_duration_s;
}

double Workload::peak_runs() const {
  return replay ? replay->peak(load()) : count_rarely_exceeded(load(), kPeakChance);
}

double Workload::peak_arrivals(double window_s) const {
  const double mean = runs_per_second() * window_s;
  if (!replay) return count_rarely_exceeded(mean, kPeakChance);
  // Bursts are taken to grow as chance does, with the volume's root, and the rest in proportion.
  const double own_mean = static_cast<double>(replay->trace().arrivals.size()) / to_seconds(replay->span()) * window_s;
  return std::round(mean + (std::max(0.0, peak_to_mean_arrivals - 1) * std::sqrt(mean * own_mean)));
}

double Workload::pool_for_missing(double share, double start_s) const {
  const double starting = runs_per_second() * start_s;
  if (starting <= 0) return 0;
  // A run misses if as many others as the pool holds came while a sandbox starts.
  if (!replay) return count_rarely_exceeded(starting, share) + 1;
  const double own_starting =
      static_cast<double>(replay->trace().arrivals.size()) / to_seconds(replay->span()) * start_s;
  const double own_margin = replay->pool_for_missing(share, from_seconds(start_s)) - own_starting;
  return std::max(1.0, std::round(starting + (own_margin * std::sqrt(starting / own_starting))));
}

double Workload::hosts_for_waiting(double share, double slots_per_host) const {
  if (load() <= 0) return 0;
  if (replay) return replay->slots_for_waiting(share, slots_per_host, load()) / slots_per_host;
  const auto counts = std::views::iota(1, static_cast<int>((2 * load() + 100) / slots_per_host) + 2);
  return *std::ranges::partition_point(
      counts, [&](int hosts) { return share_waiting(hosts * slots_per_host, load()) > share; });
}

Workload replayed_workload(std::shared_ptr<const Replay> replay, double arrival_window_s) {
  const double runs_per_second = static_cast<double>(replay->trace().arrivals.size()) / to_seconds(replay->span());
  const auto peak_arrivals = static_cast<double>(replay->most_arrivals_within(from_seconds(arrival_window_s)));
  return {.runs_per_day = runs_per_second * 86'400,
          .mean_duration_s = mean_duration_of(*replay),
          .replay = std::move(replay),
          .peak_to_mean_arrivals = peak_arrivals / (runs_per_second * arrival_window_s)};
}

}  // namespace sandfleet
