#include "cli/csv/run_counts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace sandfleet::csv {

std::uint32_t count_in(Sheet& sheet, std::size_t column) {
  const std::optional<double> count = sheet.number(column, sheet.filled_cell(column));
  if (!count || *count < 0 || *count != std::floor(*count)) {
    sheet.refuse(column, "is not a whole number of runs: if the column means something else, give --count-column none");
  }
  // Clamping loses nothing: the caller refuses far fewer runs than this, with a message that names its limit.
  return static_cast<std::uint32_t>(std::min<double>(*count, UINT32_MAX));
}

Duration counting_interval(const std::vector<CountedRuns>& rows) {
  using namespace std::chrono_literals;
  std::vector<Duration> gaps;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    // An exporter's clock may stamp its rows a few milliseconds apart from the grid.
    const Duration gap = std::chrono::round<std::chrono::seconds>(rows[row].run.at - rows[row - 1].run.at);
    if (gap > 0s) gaps.push_back(gap);
  }
  if (gaps.empty()) return {};

  // If most gaps are alike, that is the step, and the other gaps are steps without a row.
  const auto middle = gaps.begin() + (std::ssize(gaps) - 1) / 2;
  std::ranges::nth_element(gaps, middle);
  const Duration usual = *middle;
  if (2 * std::ranges::count_if(gaps, [&](Duration gap) { return abs(gap - usual) <= usual / 20; }) >
      std::ssize(gaps)) {
    return usual;
  }
  Duration step{};
  for (const Duration gap : gaps) step = Duration(std::gcd(step.count(), gap.count()));
  return step >= 1min ? step : Duration();
}

std::vector<Trace::Arrival> spread_runs(const std::vector<CountedRuns>& rows, Duration interval) {
  std::size_t total = 0;
  for (const CountedRuns& row : rows) total += row.count;
  std::vector<Trace::Arrival> arrivals;
  arrivals.reserve(total);
  for (const auto& [run, count] : rows) arrivals.insert(arrivals.end(), count, run);
  if (interval > Duration()) spread_within(arrivals, interval);
  return arrivals;
}

Duration rounding_step(const std::vector<Trace::Arrival>& runs) {
  using namespace std::chrono_literals;
  if (std::ranges::any_of(runs, [](const Trace::Arrival& run) { return run.at % 1min != 0s; })) return {};
  // Hours count from the first run, because some zones are half an hour off UTC.
  const auto is_on_the_hour = [&](const Trace::Arrival& run) { return (run.at - runs.front().at) % 1h == 0s; };
  const Duration step = std::ranges::all_of(runs, is_on_the_hour) ? Duration(1h) : Duration(1min);
  const auto has_gap = [&](Duration gap) {
    const auto are_apart = [gap](Duration earlier, Duration later) { return later - earlier == gap; };
    return std::ranges::adjacent_find(runs, are_apart, &Trace::Arrival::at) != runs.end();
  };
  return has_gap(0s) && has_gap(step) ? step : Duration();
}

void spread_within(std::vector<Trace::Arrival>& runs, Duration interval) {
  std::mt19937_64 random;  // The default seed makes the result repeatable.
  for (Trace::Arrival& run : runs) run.at += Duration(random() % static_cast<std::uint64_t>(interval.count()));
  std::ranges::sort(runs, {}, &Trace::Arrival::at);
}

}  // namespace sandfleet::csv
