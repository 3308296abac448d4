#include "cli/csv/stray_rows.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace sandfleet::csv {
namespace {

using TimeOf = std::function<Duration(std::size_t)>;

// The rows that are left when all that could be stray are set aside at each end. They show the trace's ordinary rate.
class MiddleRows {
 public:
  MiddleRows(std::size_t rows, std::size_t set_aside, const TimeOf& time_of)
      : first_(set_aside), last_(rows - 1 - set_aside), time_of_(time_of), span_(time_of(last_) - time_of(first_)) {}

  // Whether a silence beside these rows is too long to be part of the same traffic.
  [[nodiscard]] bool is_stray_gap(Duration gap) const {
    if (gap <= std::chrono::hours(1) || span_ == Duration()) return false;  // One burst has no rate to thin out.
    const double ratio = to_seconds(gap) / to_seconds(std::max<Duration>(span_, std::chrono::seconds(1)));
    if (ratio < 0.1 || (ratio < 1 && may_be_night_or_weekend(gap))) return false;
    const double chance_among_random_arrivals = std::pow(1 + ratio, -static_cast<double>(last_ - first_));
    return chance_among_random_arrivals < 1e-6;
  }

  [[nodiscard]] Duration span() const { return span_; }

 private:
  // A trace of one day may contain a night, and one of most of a week a weekend. For lengths in between, the rows
  // themselves show how long their nights are.
  [[nodiscard]] bool may_be_night_or_weekend(Duration gap) const {
    if (gap > std::chrono::days(7)) return false;
    if (gap + span_ <= std::chrono::hours(25) || span_ >= std::chrono::days(3)) return true;
    for (std::size_t row = first_; row < last_; ++row) {
      if (2 * (time_of_(row + 1) - time_of_(row)) >= gap) return true;
    }
    return false;
  }

  std::size_t first_;
  std::size_t last_;
  const TimeOf& time_of_;
  Duration span_;
};

std::optional<StrayRows> find_at_ends(std::size_t rows, std::size_t most_strays, const TimeOf& time_of,
                                      const auto& is_stray_gap) {
  for (std::size_t count = most_strays; count > 0; --count) {
    const Duration before = time_of(count) - time_of(count - 1);
    if (is_stray_gap(before)) return StrayRows{.are_early = true, .count = count, .gap = before};
    const Duration after = time_of(rows - count) - time_of(rows - count - 1);
    if (is_stray_gap(after)) return StrayRows{.are_early = false, .count = count, .gap = after};
  }
  return std::nullopt;
}

}  // namespace

std::optional<StrayRows> find_stray_rows(std::size_t rows, const std::function<Duration(std::size_t)>& time_of) {
  const std::size_t many = rows / 5;  // At each end.
  const std::size_t few = std::min(std::max<std::size_t>(3, rows / 100), many);
  if (few == 0) return std::nullopt;
  const MiddleRows beside_few(rows, few, time_of);
  const auto strays = find_at_ends(rows, few, time_of, [&](Duration gap) { return beside_few.is_stray_gap(gap); });
  if (strays) return strays;

  // More than a few rows count as stray only beyond a silence that no holiday explains.
  const MiddleRows beside_many(rows, many, time_of);
  const Duration least_gap = std::max<Duration>(std::chrono::days(7), 2 * beside_many.span());
  return find_at_ends(rows, many, time_of,
                      [&](Duration gap) { return gap > least_gap && beside_many.is_stray_gap(gap); });
}

}  // namespace sandfleet::csv
