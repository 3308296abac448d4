#include "cli/csv/sheet.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cli/csv/numbers.hpp"

namespace sandfleet::csv {
namespace {

// If the separator already suggests a decimal mark, only this many lines are searched for a value that says otherwise.
constexpr std::size_t kLinesToDoubtTheSeparator = 10'000;

DecimalMark other_than(DecimalMark mark) {
  return mark == DecimalMark::point ? DecimalMark::comma : DecimalMark::point;
}

}  // namespace

bool is_total_label(std::string_view cell) {
  if (same_letters(cell.substr(0, 6), "grand ")) cell = trimmed(cell.substr(6));
  const std::string_view word(cell.begin(), std::ranges::find_if_not(cell, is_letter));
  return same_letters(word, "total") || same_letters(word, "totals") || same_letters(word, "subtotal");
}

bool is_bare_total_label(std::string_view cell) {
  if (!is_total_label(cell)) return false;
  const std::vector<std::string> words = words_of(cell);
  return words.size() == (words.front() == "grand" ? 2 : 1);
}

Sheet::Sheet(const std::string& path, Options options)
    : options_(std::move(options)),
      notation_(options_.notation),
      input_(path, options_.input),
      header_(find_header(input_, options_.columns)),
      rows_(input_, header_.separator) {}

std::vector<std::pair<std::size_t, std::string>> Sheet::cells_above_header() {
  std::vector<std::pair<std::size_t, std::string>> cells;
  for (Rows above(input_, header_.separator); above.next() && above.line() < header_.line;) {
    for (std::size_t column = 0; column < above.size(); ++column) cells.emplace_back(above.line(), above[column]);
  }
  return cells;
}

// Every wanted column must match, or the rows of a second export with other columns would be misread.
bool Sheet::repeats_header() const {
  return std::ranges::all_of(header_.places, [&](std::optional<std::size_t> place) {
    if (!place) return true;
    std::string_view cell = rows_[*place];
    take_prefix(cell, "\ufeff");
    return cell == header_.titles[*place];
  });
}

bool Sheet::is_data() const {
  if (rows_.line() <= header_.line) return false;
  const std::string_view key = rows_[*header_.places.front()];
  if (!key.empty() && is_digit(key.front())) return true;
  if (!key.empty()) return !is_total_label(key) && !repeats_header();
  for (std::size_t column = 0; column < rows_.size(); ++column) {
    if (is_total_label(rows_[column])) return false;
  }
  return true;
}

bool Sheet::next(const std::function<void()>& on_passed) {
  while (true) {
    if (!rows_.next()) return false;
    if (is_data()) break;
    if (on_passed && rows_.line() > header_.line) on_passed();
  }

  for (std::size_t column = header_.titles.size(); column < rows_.size(); ++column) {
    if (rows_[column].empty()) continue;
    input_.fail_at(rows_.line(),
                   fmt::format("the row has {} cells and the header {}: a cell that holds {} needs quotes",
                               rows_.size(), header_.titles.size(), in_quotes({&header_.separator, 1})));
  }
  return true;
}

void Sheet::refuse(std::size_t column, std::string_view complaint) const {
  input_.fail_at(rows_.line(), fmt::format("{} in column {} {}", in_quotes(rows_[column]),
                                           in_quotes(header_.titles[column]), complaint));
}

std::string_view Sheet::filled_cell(std::size_t column) const {
  const std::string_view cell = rows_[column];
  if (cell.empty()) input_.fail_at(rows_.line(), fmt::format("column {} is empty", in_quotes(header_.titles[column])));
  return cell;
}

void Sheet::look_ahead(std::size_t last_line, const std::function<bool(const Rows&)>& is_found) {
  Rows ahead(input_, header_.separator);
  while (ahead.next() && ahead.line() <= last_line) {
    if (ahead.line() >= rows_.line() && is_found(ahead)) return;
  }
}

// Works out the file's decimal mark, from this figure or else from the rows ahead. Nothing if the figure reads the same
// with either mark.
std::optional<DecimalMark> Sheet::mark_for(std::size_t column, std::string_view figure) {
  if (std::ranges::none_of(figure, [](char byte) { return byte == '.' || byte == ','; })) return std::nullopt;
  if (const auto shown = decimal_mark_shown(figure)) return shown;
  if (!parse_number(figure, DecimalMark::point)) return std::nullopt;

  // Spreadsheets separate with semicolons because the comma is their decimal mark. Programs write points.
  const bool has_comma = figure.find(',') != std::string_view::npos;
  const bool has_semicolons = header_.separator == ';' && header_.titles.size() > 1;
  const bool is_usual = has_comma == has_semicolons;
  std::optional<DecimalMark> shown;
  look_ahead(is_usual ? rows_.line() + kLinesToDoubtTheSeparator : SIZE_MAX, [&](const Rows& ahead) {
    return std::ranges::any_of(header_.places, [&](std::optional<std::size_t> place) {
      return place && (shown = decimal_mark_shown(options_.figure_in(ahead[*place])));
    });
  });
  if (shown) return shown;
  if (is_usual) return has_comma ? DecimalMark::comma : DecimalMark::point;
  refuse(column, "may have decimals or thousands, and no other number shows which: give --decimal-mark point or comma");
}

std::optional<double> Sheet::number(std::size_t column, std::string_view figure) {
  if (!notation_.decimal_mark) notation_.decimal_mark = mark_for(column, figure);
  const DecimalMark mark = notation_.decimal_mark.value_or(DecimalMark::point);
  const std::optional<double> value = parse_number(figure, mark);
  if (value && !std::isfinite(*value)) refuse(column, "is not a finite number");
  if (!value && parse_number(figure, other_than(mark))) {
    refuse(column, fmt::format("does not have the decimal {} of {}", mark == DecimalMark::point ? "point" : "comma",
                               options_.notation.decimal_mark ? "--decimal-mark" : "the other numbers"));
  }
  return value;
}

DateOrder Sheet::order_for(std::size_t column, const WrittenDate& date) {
  if (date.has_dots) return date.order_shown().value_or(DateOrder::day_first);  // No spreadsheet writes 03.31.2026.
  std::optional<DateOrder> shown;
  look_ahead(SIZE_MAX, [&](const Rows& ahead) {
    const std::optional<WrittenDate> other = parse_date(ahead[column]);
    return other && (shown = other->order_shown());
  });
  if (shown) return *shown;
  refuse(column, "may start with the day or the month, and no other date shows which: give --date-order dmy or mdy");
}

std::chrono::sys_days Sheet::day(std::size_t column, const WrittenDate& date) {
  if (date.is_order_open && !notation_.date_order &&
      date.in_order(DateOrder::day_first) != date.in_order(DateOrder::month_first)) {
    notation_.date_order = order_for(column, date);
  }
  const auto day = date.in_order(notation_.date_order.value_or(DateOrder::day_first));
  if (!day && date.order_shown()) {
    refuse(column, fmt::format("does not start with the {} as {}",
                               notation_.date_order == DateOrder::day_first ? "day" : "month",
                               options_.notation.date_order ? "--date-order says" : "the other dates do"));
  }
  if (!day) refuse(column, "is not a day of the calendar");
  if (*day < kEarliestDay || *day >= kLatestDay) refuse(column, "is not in the years 1990 to 2099");
  return *day;
}

}  // namespace sandfleet::csv
