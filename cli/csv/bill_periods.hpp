// Which days each row of a bill is for.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "cli/csv/sheet.hpp"

namespace sandfleet::csv {

struct BilledDays {
  std::chrono::sys_days first;
  std::chrono::sys_days end;  // The day after the last.
  double usd = 0;
};

// Adds up a bill's rows by their periods, while read_bill reads it. Days count as written, whatever offset follows
// them, because the provider has already decided which day a charge is on. Any call may throw Fault.
class BillPeriods {
 public:
  // Finds the column of the periods' ends by itself, if there is one. Unless the user chose `start_column`
  // (`is_chosen`), a row's period may come from other columns, as when `start_column` is only the date of an invoice.
  BillPeriods(Sheet& sheet, std::size_t start_column, bool is_chosen);

  // Adds an amount to the period of the sheet's current row, and returns that period's first day.
  std::chrono::sys_days add(double usd);

  // Returns the periods in order. Periods that overlap, such as a month's fee and that month's days, are joined into
  // one.
  [[nodiscard]] std::vector<BilledDays> finish() const;

 private:
  struct Moment {
    std::chrono::sys_days day;
    std::optional<Duration> time_of_day;
    bool is_month = false;
  };

  // A period whose end has no time of day, so that the end may be its last day or the day after.
  struct OpenEnded {
    double usd = 0;
    std::size_t line = 0;
    std::size_t end_column = 0;
  };

  struct Columns {
    std::size_t start = 0;
    std::optional<std::size_t> end;
  };

  using DayPair = std::pair<std::chrono::sys_days, std::chrono::sys_days>;

  [[nodiscard]] Moment read_moment(std::size_t column);
  [[nodiscard]] bool is_row_for(std::size_t start_column, std::size_t end_column);
  [[nodiscard]] Columns columns_of_row();
  [[nodiscard]] bool are_open_ends_included() const;
  [[nodiscard]] bool has_only_firsts_of_months() const;

  Sheet& sheet_;
  Columns dated_by_;
  std::vector<Columns> other_periods_;  // Other pairs of a start and an end. Empty if `dated_by_` has an end.
  bool has_ends_;                       // `dated_by_` has an end, or some row used one of `other_periods_`.
  bool is_by_month_;                    // The title of the start's column ends in "month".
  std::map<DayPair, double> usd_;
  std::map<DayPair, OpenEnded> open_ended_;
  bool has_row_that_ends_on_its_day_ = false;
};

}  // namespace sandfleet::csv
