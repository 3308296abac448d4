// Dates as logs and spreadsheets write them. Parsing through streams would take a minute for ten million.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "cli/csv/notation.hpp"
#include "core/time.hpp"

namespace sandfleet::csv {

// Numbers are taken for dates only within these, which keeps seconds, milliseconds and day counts apart.
inline constexpr std::chrono::sys_days kEarliestDay = std::chrono::year(1990) / 1 / 1;
inline constexpr std::chrono::sys_days kLatestDay = std::chrono::year(2100) / 1 / 1;

// Spreadsheets count days from this one.
inline constexpr std::chrono::sys_days kSpreadsheetEpoch = std::chrono::year(1899) / 12 / 30;

struct WrittenDate {
  int year = 0;
  int month = 0;  // These two as if the month came first, while `is_order_open`.
  int day = 0;
  bool is_order_open = false;  // As in 01/02/2026.
  bool has_dots = false;
  std::optional<Duration> time_of_day;
  std::optional<Duration> offset;

  // Empty if there is no such day. The order matters only if it is open.
  [[nodiscard]] std::optional<std::chrono::sys_days> in_order(DateOrder order) const;

  // The order, if only one makes a date of it.
  [[nodiscard]] std::optional<DateOrder> order_shown() const;
};

[[nodiscard]] std::optional<WrittenDate> parse_date(std::string_view text);

// A length of time written as 1:02:03.5.
[[nodiscard]] std::optional<Duration> parse_stopwatch(std::string_view text);

}  // namespace sandfleet::csv
