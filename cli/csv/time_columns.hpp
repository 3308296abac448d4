// A trace's two columns of time, each of which turns the sheet's current row into a value or throws Fault.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "cli/csv/sheet.hpp"
#include "core/calendar.hpp"

namespace sandfleet::csv {

// Reads a column of lengths of time. The unit is the cell's own, or else the flag's, or else that in the column's
// title.
class LengthColumn {
 public:
  struct Length {
    double count = 0;  // Finite and not negative.
    std::optional<std::chrono::nanoseconds> unit;

    [[nodiscard]] double microseconds() const { return count * (static_cast<double>(unit->count()) / 1000); }
  };

  LengthColumn(Sheet& sheet, std::size_t column, std::optional<std::chrono::nanoseconds> unit);

  [[nodiscard]] std::optional<Length> length(std::string_view cell);  // Empty if it is not a number.
  [[nodiscard]] Duration duration();

 private:
  Sheet& sheet_;
  std::size_t column_;
  std::optional<std::chrono::nanoseconds> unit_;
};

// Reads a column of arrival times, which are either all dates or all offsets from the trace's start.
class ArrivalColumn {
 public:
  // `date_column` has the day, if the cells of `column` turn out to be times of day.
  ArrivalColumn(Sheet& sheet, std::size_t column, std::optional<std::size_t> date_column,
                std::optional<std::chrono::nanoseconds> unit, const Calendar& calendar);

  // Since 1970 if `is_dated`, else since the trace's start.
  [[nodiscard]] Duration time();

  [[nodiscard]] bool is_dated() const { return is_dated_.value_or(false); }
  [[nodiscard]] bool has_times_of_day() const { return has_times_of_day_; }

 private:
  [[nodiscard]] Duration from_date(std::size_t column, const WrittenDate& date);
  [[nodiscard]] Duration from_number(LengthColumn::Length length, std::string_view cell);
  [[nodiscard]] Duration from_local(WallTime reading);
  void note_dated(bool is_dated);

  Sheet& sheet_;
  std::size_t column_;
  std::optional<std::size_t> date_column_;
  LengthColumn lengths_;
  Calendar calendar_;
  bool is_utc_;
  // The zone's offset, cached by quarter of an hour, within which no clock changes.
  std::unordered_map<std::int64_t, Duration> offsets_;
  std::string joined_;
  std::optional<bool> is_dated_;
  bool has_times_of_day_ = false;
};

}  // namespace sandfleet::csv
