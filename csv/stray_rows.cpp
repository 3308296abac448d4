#include "csv/stray_rows.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace sandfleet::csv {
namespace {

// Whether a silence beside `rows` rows that span `span` is too long to belong to them.
bool is_stray_gap(Duration gap, Duration span, std::size_t rows) {
  using namespace std::chrono_literals;
  if (gap <= 1h || span == 0s) return false;  // One burst has no rate that a gap could thin out.
  const double ratio = to_seconds(gap) / to_seconds(std::max<Duration>(span, 1s));
  // Nights and weekends are long silences too, so one of less than a week must outlast all the rest.
  if (ratio < (gap > std::chrono::days(7) ? 0.1 : 1.0)) return false;
  const double chance_among_random_arrivals = std::pow(1 + ratio, 1 - static_cast<double>(rows));
  return chance_among_random_arrivals < 1e-6;
}

}  // namespace

std::optional<StrayRows> find_stray_rows(std::size_t rows, const std::function<Duration(std::size_t)>& time_of) {
  const std::size_t most_strays = std::min(std::max<std::size_t>(3, rows / 100), rows / 5);  // At each end.
  if (most_strays == 0) return std::nullopt;
  const Duration span = time_of(rows - 1 - most_strays) - time_of(most_strays);
  const std::size_t others = rows - 2 * most_strays;
  for (std::size_t count = most_strays; count > 0; --count) {
    const Duration before = time_of(count) - time_of(count - 1);
    if (is_stray_gap(before, span, others)) return StrayRows{.are_early = true, .count = count, .gap = before};
    const Duration after = time_of(rows - count) - time_of(rows - count - 1);
    if (is_stray_gap(after, span, others)) return StrayRows{.are_early = false, .count = count, .gap = after};
  }
  return std::nullopt;
}

}  // namespace sandfleet::csv
