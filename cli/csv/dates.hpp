// Parses dates as logs and spreadsheets write them. It is done by hand, because streams would take a minute for ten
// million.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "cli/csv/notation.hpp"
#include "core/time.hpp"

namespace sandfleet::csv {

// Numbers are taken for dates only within this range, which tells seconds, milliseconds and day counts apart.
inline constexpr std::chrono::sys_days kEarliestDay = std::chrono::year(1990) / 1 / 1;
inline constexpr std::chrono::sys_days kLatestDay = std::chrono::year(2100) / 1 / 1;

// Spreadsheets count days from this one.
inline constexpr std::chrono::sys_days kSpreadsheetEpoch = std::chrono::year(1899) / 12 / 30;

// A date as it was written, before the order of its day and month is known.
struct WrittenDate {
  int year = 0;
  int month = 0;  // While `is_order_open`, `month` and `day` are as if the month came first.
  int day = 0;
  bool is_order_open = false;  // The text does not say which number is the month, as in 01/02/2026.
  bool has_dots = false;
  std::optional<Duration> time_of_day;
  std::optional<Duration> offset;

  // Empty if there is no such day. The order matters only if it is open.
  [[nodiscard]] std::optional<std::chrono::sys_days> in_order(DateOrder order) const;

  // The order of day and month, if only one order makes a valid date.
  [[nodiscard]] std::optional<DateOrder> order_shown() const;
};

[[nodiscard]] std::optional<WrittenDate> parse_date(std::string_view text);

// A length of time written as 1:02:03.5.
[[nodiscard]] std::optional<Duration> parse_stopwatch(std::string_view text);

}  // namespace sandfleet::csv
