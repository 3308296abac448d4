#include "cost_model/arrival_pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>

namespace sandfleet {
namespace {

using Counts = std::vector<double>;

// An effect counts only if it is this many standard errors from what chance gives.
constexpr double kSignificance = 4;
constexpr Duration kShortestRhythm = std::chrono::minutes(15);
constexpr std::int64_t kMostBins = 65'536;

// Counts the runs in equal bins. The number of bins is a power of two, so that they can be merged in pairs.
Counts count_in_bins(std::span<const Trace::Arrival> runs, Duration span, Duration least_width) {
  const std::size_t bins =
      std::bit_floor(static_cast<std::size_t>(std::clamp<std::int64_t>(span / least_width, 1, kMostBins)));
  const Duration width = (span / static_cast<std::int64_t>(bins)) + Duration(1);
  Counts counts(bins);
  for (const Trace::Arrival& run : runs) ++counts[static_cast<std::size_t>(run.at / width)];
  return counts;
}

Counts in_half_as_many_bins(const Counts& counts) {
  Counts merged(counts.size() / 2);
  for (std::size_t bin = 0; bin < merged.size(); ++bin) merged[bin] = counts[2 * bin] + counts[(2 * bin) + 1];
  return merged;
}

// The variance over the mean that chance and bursts give a bin's count. It is measured between neighbouring bins,
// because a rhythm is too slow to make those differ.
double dispersion_between_neighbours(const Counts& counts) {
  double squares = 0;
  double sums = 0;
  for (std::size_t bin = 1; bin < counts.size(); ++bin) {
    squares += std::pow(counts[bin] - counts[bin - 1], 2);
    sums += counts[bin] + counts[bin - 1];
  }
  return sums > 0 ? std::max(1.0, squares / sums) : 1;
}

// The standard error of a rhythm's variance, when `runs` are counted in `bins`.
double error_of_variance(double runs, double bins, double dispersion) {
  return dispersion * std::sqrt(2 / (bins - 1)) * bins / runs;
}

// Groups rates that lie within about 25% of each other into one level, because the formulas are evaluated once for each
// level.
std::vector<ArrivalPattern::Level> levels_of(const std::vector<double>& rates) {
  constexpr double kLeastRateKeptApart = 0.05;
  std::map<long, ArrivalPattern::Level> groups;
  for (const double rate : rates) {
    const long group = std::lround(std::log(std::max(rate, kLeastRateKeptApart)) / std::log(1.25));
    ArrivalPattern::Level& sums = groups.try_emplace(group, ArrivalPattern::Level{0, 0}).first->second;
    sums.rate += rate;
    sums.time_share += 1;
  }
  std::vector<ArrivalPattern::Level> levels;
  levels.reserve(groups.size());
  for (const auto& [group, sums] : groups) {
    levels.push_back({sums.rate / sums.time_share, sums.time_share / static_cast<double>(rates.size())});
  }
  return levels;
}

struct RhythmInTrace {
  std::vector<double> rates{1};  // The rates in equal stretches of time, as multiples of the mean.
  double variance = 0;
};

// Tries ever wider bins, and keeps the width at which the variance exceeds chance by the most.
RhythmInTrace find_rhythm(Counts counts, double dispersion) {
  const double runs = std::reduce(counts.begin(), counts.end());
  RhythmInTrace rhythm;
  double most_certain = 0;
  for (; counts.size() > 1; counts = in_half_as_many_bins(counts)) {
    const auto bins = static_cast<double>(counts.size());
    const double mean = runs / bins;
    double seen = 0;
    for (const double count : counts) seen += std::pow((count / mean) - 1, 2) / (bins - 1);
    const double variance = seen - (dispersion / mean);
    const double certain = variance - (kSignificance * error_of_variance(runs, bins, dispersion));
    if (certain <= most_certain) continue;
    most_certain = certain;
    // Each bin is drawn toward the mean, until only the variance that chance does not explain is left.
    rhythm = {counts, variance * (bins - 1) / bins};
    for (double& rate : rhythm.rates) rate = 1 + (((rate / mean) - 1) * std::sqrt(variance / seen));
  }
  return rhythm;
}

// The burst size, from how many more pairs of runs share a window than the rhythm and chance would give.
double burst_within(Duration window, std::span<const Trace::Arrival> runs, Duration span, const RhythmInTrace& rhythm) {
  if (window <= Duration(0) || window >= span) return 1;
  double pairs = 0;
  double earlier_in_window = 0;
  Duration window_end{};
  for (const Trace::Arrival& run : runs) {
    if (run.at >= window_end) {
      window_end = ((run.at / window) + 1) * window;
      earlier_in_window = 0;
    }
    pairs += earlier_in_window++;
  }
  const auto count = static_cast<double>(runs.size());
  const double by_chance = count * (count - 1) / 2 * to_seconds(window) / to_seconds(span) * (1 + rhythm.variance);
  constexpr double kPairsThatProveNothing = 3;
  if (pairs - by_chance <= (kSignificance * std::sqrt(by_chance)) + kPairsThatProveNothing) return 1;
  return 1 + (2 * (pairs - by_chance) / count);
}

double unseen_swing_of(double runs, Duration span, double dispersion) {
  const double quarter_days = std::max(2.0, to_seconds(span) / (6 * 3600));
  const double within_chance = std::sqrt(2 * error_of_variance(runs, quarter_days, dispersion));
  // A sample of less than a day cannot show the day's rhythm at all.
  return std::clamp(within_chance, span < std::chrono::hours(23) ? 0.5 : 0.0, 0.9);
}

}  // namespace

ArrivalPattern fit_pattern(std::span<const Trace::Arrival> runs, Duration span, BurstWindows windows) {
  // A change of rate that is over sooner than a run does not move the load that far.
  const Counts counts = count_in_bins(runs, span, std::max(kShortestRhythm, 2 * windows.run));
  const double dispersion = dispersion_between_neighbours(counts);
  const RhythmInTrace rhythm = find_rhythm(counts, dispersion);
  return {.levels = levels_of(rhythm.rates),
          .burst_in_run = burst_within(windows.run, runs, span, rhythm),
          .burst_in_start = burst_within(windows.start, runs, span, rhythm),
          .burst_in_window = burst_within(windows.limit, runs, span, rhythm),
          .unseen_swing = unseen_swing_of(static_cast<double>(runs.size()), span, dispersion)};
}

}  // namespace sandfleet
