#include "cli/csv/time_columns.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cli/csv/numbers.hpp"
#include "cli/csv/time_units.hpp"

namespace sandfleet::csv {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr Duration kLongestDuration = std::chrono::days(366);

constexpr double microseconds_in(Duration duration) { return static_cast<double>(duration.count()); }

bool is_date_sized(double microseconds) {
  return microseconds >= microseconds_in(kEarliestDay.time_since_epoch()) &&
         microseconds < microseconds_in(kLatestDay.time_since_epoch());
}

std::optional<nanoseconds> epoch_unit_of(double count) {
  for (const nanoseconds unit : {nanoseconds(1s), nanoseconds(1ms), nanoseconds(1us), 1ns}) {
    if (is_date_sized(LengthColumn::Length{count, unit}.microseconds())) return unit;
  }
  return std::nullopt;
}

std::string last_word_of(std::string_view title) {
  const std::vector<std::string> words = words_of(title);
  return words.empty() ? "" : words.back();
}

// A spreadsheet saves 1772359200000 as it shows it, 1.77236E+12, which is wrong by minutes or hours. printf's %g does
// the same, with a small e. But a program that drops only trailing zeros also writes 1.774103e+09 now and then, so the
// small e counts only in the first row.
bool has_lost_digits(std::string_view cell, bool is_first) {
  return cell.find("E+") <= std::string_view("1.77236").size() ||
         (is_first && cell.find("e+") <= std::string_view("1.774103").size());
}

bool is_time_of_day(std::string_view cell) { return cell.size() > 2 && (cell[1] == ':' || cell[2] == ':'); }

}  // namespace

LengthColumn::LengthColumn(Sheet& sheet, std::size_t column, std::optional<nanoseconds> unit)
    : sheet_(sheet),
      column_(column),
      unit_(unit ? unit : time_unit_named(last_word_of(sheet.header().titles[column]))) {}

std::optional<LengthColumn::Length> LengthColumn::length(std::string_view cell) {
  const auto [figure, unit_name] = split_unit(cell);
  const auto own_unit = unit_name.empty() ? std::nullopt : time_unit_named(unit_name);
  const std::optional<double> count = sheet_.number(column_, own_unit ? figure : cell);
  if (!count) return std::nullopt;
  if (*count < 0) sheet_.refuse(column_, "is negative");
  return Length{*count, own_unit ? own_unit : unit_};
}

Duration LengthColumn::duration() {
  const std::string_view cell = sheet_.filled_cell(column_);
  double microseconds = 0;
  if (const std::optional<Length> given = length(cell)) {
    if (!given->unit) sheet_.refuse(column_, "has no unit: give --duration-unit s or ms, or call it duration_s");
    microseconds = given->microseconds();
  } else if (const std::optional<Duration> stopwatch = parse_stopwatch(cell)) {
    microseconds = microseconds_in(*stopwatch);
  } else {
    sheet_.refuse(column_, "is not a number");
  }
  if (microseconds > microseconds_in(kLongestDuration)) sheet_.refuse(column_, "is longer than the limit of 366 days");
  return Duration(std::llround(microseconds));
}

ArrivalColumn::ArrivalColumn(Sheet& sheet, std::size_t column, std::optional<std::size_t> date_column,
                             std::optional<nanoseconds> unit, const Calendar& calendar)
    : sheet_(sheet),
      column_(column),
      date_column_(date_column),
      lengths_(sheet, column, unit),
      calendar_(calendar),
      is_utc_(calendar.zone() == "UTC" || last_word_of(sheet.header().titles[column]) == "utc") {}

Duration ArrivalColumn::time() {
  const std::string_view cell = sheet_.filled_cell(column_);
  if (date_column_ && is_time_of_day(cell)) {
    joined_.assign(sheet_.filled_cell(*date_column_)).append(" ").append(cell);
    if (const auto date = parse_date(joined_)) return from_date(*date_column_, *date);
    if (!parse_date(sheet_.row()[*date_column_])) sheet_.refuse(*date_column_, "is not a date");
  }
  // Digits alone are likelier a number than a date such as 20260301.
  if (is_dated_ != false && !std::ranges::all_of(cell, is_digit)) {
    if (const auto date = parse_date(cell)) return from_date(column_, *date);
  }
  if (const auto length = lengths_.length(cell)) return from_number(*length, cell);
  if (parse_date(cell)) note_dated(true);
  sheet_.refuse(column_, "is neither a number nor a date and time such as 2026-03-01T14:30:00Z");
}

void ArrivalColumn::note_dated(bool is_dated) {
  if (is_dated_ == !is_dated) {
    sheet_.refuse(column_, is_dated ? "is a date, but the rows above count from the trace's start"
                                    : "counts from the trace's start, but the rows above are dates");
  }
  is_dated_ = is_dated;
}

Duration ArrivalColumn::from_date(std::size_t column, const WrittenDate& date) {
  note_dated(true);
  has_times_of_day_ = has_times_of_day_ || date.time_of_day;
  const WallTime reading = sheet_.day(column, date) + date.time_of_day.value_or(0us);
  return date.offset ? reading.time_since_epoch() - *date.offset : from_local(reading);
}

Duration ArrivalColumn::from_number(LengthColumn::Length length, std::string_view cell) {
  has_times_of_day_ = true;
  if (!length.unit) length.unit = epoch_unit_of(length.count);
  if (!length.unit) {
    sheet_.refuse(column_, is_dated() ? "is not in the years 1990 to 2099"
                                      : "has no unit: give --time-unit s or ms, or d for a spreadsheet's date numbers");
  }
  const bool counts_days = length.unit == 24h;
  const double since_1970 =
      length.microseconds() + (counts_days ? microseconds_in(kSpreadsheetEpoch.time_since_epoch()) : 0);
  const bool is_date = is_date_sized(since_1970);
  if (!is_date && length.microseconds() >= microseconds_in(kEarliestDay.time_since_epoch())) {
    sheet_.refuse(column_, "is too large for its unit: give the right one with --time-unit");
  }
  const bool is_first = !is_dated_.has_value();
  note_dated(is_date);
  if (!is_date) return Duration(std::llround(length.microseconds()));
  if (has_lost_digits(cell, is_first)) sheet_.refuse(column_, "was shortened: save it with all its digits");
  const Duration time(std::llround(since_1970));
  // Spreadsheets keep times to the millisecond, and in no zone.
  return counts_days ? from_local(WallTime(std::chrono::round<std::chrono::milliseconds>(time))) : time;
}

Duration ArrivalColumn::from_local(WallTime reading) {
  if (is_utc_) return reading.time_since_epoch();
  const std::int64_t quarter = reading.time_since_epoch() / 15min;
  auto known = offsets_.find(quarter);
  if (known == offsets_.end()) {
    const WallTime start(quarter * 15min);
    const std::string text = Calendar().timestamp(start).substr(0, std::string_view("2026-03-01T14:30").size());
    const WallTime instant = calendar_.parse(text)->start;
    if (!calendar_.timestamp(instant).starts_with(text)) {
      sheet_.refuse(column_, fmt::format("is a time that the clocks of {} skipped: is that the log's time zone?",
                                         calendar_.zone()));
    }
    known = offsets_.emplace(quarter, start - instant).first;
  }
  return reading.time_since_epoch() - known->second;
}

}  // namespace sandfleet::csv
