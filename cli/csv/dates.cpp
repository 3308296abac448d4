#include "cli/csv/dates.hpp"

#include <array>

#include "cli/csv/characters.hpp"

namespace sandfleet::csv {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;

// A cursor over one text. A failed step marks the whole text as bad, so that a format can be written as a plain list of
// steps.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  [[nodiscard]] bool matched() const { return is_good_ && is_done(); }
  [[nodiscard]] char peek() const { return is_done() ? '\0' : rest_.front(); }
  [[nodiscard]] std::size_t digits_ahead() const { return std::ranges::find_if_not(rest_, is_digit) - rest_.begin(); }

  void require(bool condition) { is_good_ = is_good_ && condition; }

  bool take(char byte) {
    if (peek() != byte) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void skip_spaces() {
    while (!is_done() && !is_digit(peek()) && take_space(rest_)) continue;
  }

  int number(int least_digits, int most_digits) {
    int value = 0;
    int digits = 0;
    for (; digits < most_digits && is_digit(peek()); ++digits, rest_.remove_prefix(1)) {
      value = value * 10 + (peek() - '0');
    }
    require(digits >= least_digits);
    return value;
  }

  std::string_view word() {
    const std::string_view letters(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(letters.size());
    return letters;
  }

  // Reads the decimals of a second, to the nearest microsecond.
  Duration fraction() {
    if (!take('.') && !take(',')) return {};
    require(is_digit(peek()));
    int tenths = 0;
    for (int place = 1'000'000; is_digit(peek()); place /= 10, rest_.remove_prefix(1)) tenths += place * (peek() - '0');
    return Duration((tenths + 5) / 10);
  }

 private:
  std::string_view rest_;
  bool is_good_ = true;
};

int scan_month_name(Scanner& in) {
  static constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                               "may",       "june",     "july",     "august",
                                                               "september", "october",  "november", "december"};
  const std::string_view name = in.word();
  const auto* month = std::ranges::find_if(
      kMonths, [&](std::string_view each) { return same_letters(each.substr(0, name.size()), name); });
  in.require(name.size() >= 3 && month != kMonths.end());
  return static_cast<int>(month - kMonths.begin()) + 1;
}

int scan_closing_year(Scanner& in) {
  if (in.digits_ahead() != 2) return in.number(4, 4);
  const int year = in.number(2, 2);
  return year + (year < 90 ? 2000 : 1900);
}

// 2026-03-01, 2026/3/1 or 20260301.
void scan_year_first(Scanner& in, WrittenDate& date) {
  date.year = in.number(4, 4);
  const char mark = in.peek();
  const bool has_marks = in.take('-') || in.take('/') || in.take('.');
  date.month = in.number(has_marks ? 1 : 2, 2);
  in.require(!has_marks || in.take(mark));
  date.day = in.number(has_marks ? 1 : 2, 2);
}

// March 1, 2026.
void scan_name_first(Scanner& in, WrittenDate& date) {
  date.month = scan_month_name(in);
  in.skip_spaces();
  date.day = in.number(1, 2);
  in.take(',');
  in.skip_spaces();
  date.year = in.number(4, 4);
}

// 1 Mar 2026, 01-Mar-26, 3/1/2026 or 01.03.2026.
void scan_year_last(Scanner& in, WrittenDate& date) {
  const int first = in.number(1, 2);
  const char mark = in.peek();
  in.require(in.take('/') || in.take('.') || in.take('-') || in.take(' '));
  date.is_order_open = !is_letter(in.peek());
  date.has_dots = mark == '.';
  date.month = date.is_order_open ? first : scan_month_name(in);
  date.day = date.is_order_open ? in.number(1, 2) : first;
  in.require(in.take(mark));
  // With dashes the year must have four digits, because 26-03-01 could as well start with its year.
  date.year = date.is_order_open && mark == '-' ? in.number(4, 4) : scan_closing_year(in);
}

Duration scan_time_of_day(Scanner& in) {
  const int hour = in.number(1, 2);
  const bool has_colons = in.take(':');
  const int minute = in.number(2, 2);
  const bool has_seconds = has_colons ? in.take(':') : is_digit(in.peek());
  const int second = has_seconds ? in.number(2, 2) : 0;
  in.require(hour < 24 && minute < 60 && second <= 60);
  const Duration time = hours(hour) + minutes(minute) + seconds(second) + (has_seconds ? in.fraction() : Duration());

  in.skip_spaces();
  const char half = to_lower(in.peek());
  if (half != 'a' && half != 'p') return time;
  in.require(same_letters(in.word().substr(1), "m") && hour >= 1 && hour <= 12);
  in.skip_spaces();
  return time - hours(hour == 12 ? 12 : 0) + hours(half == 'p' ? 12 : 0);
}

std::optional<Duration> scan_offset(Scanner& in) {
  if (in.is_done()) return std::nullopt;
  if (in.take('Z') || in.take('z')) return Duration();
  const std::string_view zone = in.word();
  in.require(zone.empty() || zone == "UTC" || zone == "GMT");
  const bool is_west = in.take('-');
  if (!is_west && !in.take('+')) return Duration();
  const int hour = in.number(1, 2);
  const int minute = in.take(':') || !in.is_done() ? in.number(2, 2) : 0;
  in.require(hour < 24 && minute < 60);
  return (hours(hour) + minutes(minute)) * (is_west ? -1 : 1);
}

}  // namespace

std::optional<std::chrono::sys_days> WrittenDate::in_order(DateOrder order) const {
  const bool is_swapped = is_order_open && order == DateOrder::day_first;
  const auto date = std::chrono::year(year) / (is_swapped ? day : month) / (is_swapped ? month : day);
  if (!date.ok()) return std::nullopt;
  return date;
}

std::optional<DateOrder> WrittenDate::order_shown() const {
  const bool takes_day_first = in_order(DateOrder::day_first).has_value();
  if (takes_day_first == in_order(DateOrder::month_first).has_value()) return std::nullopt;
  return takes_day_first ? DateOrder::day_first : DateOrder::month_first;
}

std::optional<WrittenDate> parse_date(std::string_view text) {
  Scanner in(text);
  WrittenDate date;
  const std::size_t digits = in.digits_ahead();
  if (digits == 0) {
    scan_name_first(in, date);
  } else if (digits <= 2) {
    scan_year_last(in, date);
  } else {
    scan_year_first(in, date);
  }
  if (!in.is_done()) {
    in.require(in.take('T') || in.take(' ') || in.take('t') || in.take(',') || in.take(':'));
    in.skip_spaces();
    date.time_of_day = scan_time_of_day(in);
    date.offset = scan_offset(in);
  }
  if (!in.matched()) return std::nullopt;
  return date;
}

std::optional<Duration> parse_stopwatch(std::string_view text) {
  Scanner in(text);
  Duration length = hours(in.number(1, 6));
  for (const seconds unit : {seconds(60), seconds(1)}) {
    in.require(in.take(':'));
    const int count = in.number(2, 2);
    in.require(count < 60);
    length += count * unit;
  }
  length += in.fraction();
  if (!in.matched()) return std::nullopt;
  return length;
}

}  // namespace sandfleet::csv
