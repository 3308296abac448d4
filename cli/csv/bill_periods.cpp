#include "cli/csv/bill_periods.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <string>

namespace sandfleet::csv {
namespace {

using std::chrono::days;
using std::chrono::sys_days;
using std::chrono::year_month_day;

std::string letters_of(std::string_view title) { return fmt::format("{}", fmt::join(words_of(title), "")); }

bool is_start(std::string_view title) {
  const std::string letters = letters_of(title);
  return letters.find("start") != std::string::npos || letters.starts_with("from");
}

// Finds the column of ends that goes with this column of starts. A bill may have other ends, such as that of the
// invoice's whole period beside each day's usage.
std::optional<std::size_t> find_end_column(const Header& header, std::size_t start_column) {
  const std::string start = letters_of(header.titles[start_column]);
  std::vector<std::string> names;
  for (const std::string_view opening : {"start", "from", "begin"}) {
    const std::size_t place = start.find(opening);
    if (place == std::string::npos) continue;
    for (const char* closing : {"end", "to", "until"}) {
      names.push_back(std::string(start).replace(place, opening.size(), closing));
    }
  }
  const auto is_another_start = [&](const std::string& title) { return letters_of(title) != start && is_start(title); };
  if (std::ranges::none_of(header.titles, is_another_start)) {
    names.insert(names.end(), {"end", "enddate", "to", "until", "periodend", "chargeperiodend", "usageenddate"});
  }
  for (const std::string& name : names) {
    const auto found = std::ranges::find(header.titles, name, letters_of);
    if (found != header.titles.end()) return static_cast<std::size_t>(found - header.titles.begin());
  }
  return std::nullopt;
}

bool is_first_of_month(sys_days day) { return year_month_day(day).day() == std::chrono::day(1); }

sys_days first_of_next_month(sys_days day) {
  const year_month_day date(day);
  return (date.year() / date.month() + std::chrono::months(1)) / 1;
}

bool are_whole_months_apart(sys_days start, sys_days end) {
  return end > start && year_month_day(start).day() == year_month_day(end).day();
}

// The whole days of a period that ends at the time of day at which it starts, give or take a change of the clocks.
std::optional<days> whole_days_in(Duration length) {
  const auto whole = std::chrono::round<days>(length);
  return abs(length - whole) <= std::chrono::minutes(61) ? std::optional(whole) : std::nullopt;
}

}  // namespace

BillPeriods::BillPeriods(Sheet& sheet, std::size_t start_column, bool is_chosen)
    : sheet_(sheet),
      dated_by_{start_column, find_end_column(sheet.header(), start_column)},
      has_ends_(dated_by_.end.has_value()),
      is_by_month_(letters_of(sheet.header().titles[start_column]).ends_with("month")) {
  if (is_chosen || has_ends_) return;
  for (std::size_t column = 0; column < sheet.header().titles.size(); ++column) {
    if (!is_start(sheet.header().titles[column])) continue;
    if (const auto end = find_end_column(sheet.header(), column)) other_periods_.push_back({column, end});
  }
}

// Whether the current row is for the period in those columns, and not for the day that it is dated.
bool BillPeriods::is_row_for(std::size_t start_column, std::size_t end_column) {
  if (!parse_date(sheet_.row()[start_column]) || !parse_date(sheet_.row()[end_column])) return false;
  const std::string title = letters_of(sheet_.header().titles[start_column]);
  if (!title.starts_with("bill") && !title.starts_with("invoice")) return true;
  // The invoice's whole period may stand beside each day's usage, and the row is then for its day. But a date outside
  // that period is the invoice's own, and the row is for the period.
  const sys_days day = read_moment(dated_by_.start).day;
  const sys_days start = read_moment(start_column).day;
  const sys_days end = read_moment(end_column).day;
  return day < start || day > end || (day == end && are_whole_months_apart(start, end));
}

BillPeriods::Columns BillPeriods::columns_of_row() {
  for (const Columns& period : other_periods_) {
    if (!period.end || !is_row_for(period.start, *period.end)) continue;
    has_ends_ = true;
    return period;
  }
  return dated_by_;
}

BillPeriods::Moment BillPeriods::read_moment(std::size_t column) {
  const std::string_view cell = sheet_.filled_cell(column);
  if (const auto date = parse_date(cell)) return {sheet_.day(column, *date), date->time_of_day};
  // Months, written as 2026-03 or March 2026.
  for (const std::string& first_day : {fmt::format("{}-01", cell), fmt::format("1 {}", cell)}) {
    const auto date = parse_date(first_day);
    if (date && !date->is_order_open && !date->time_of_day) return {.day = sheet_.day(column, *date), .is_month = true};
  }
  const bool is_day_count = cell.size() >= 5 && std::ranges::all_of(cell.substr(0, 5), is_digit);
  const double count = is_day_count ? sheet_.number(column, cell).value_or(0) : 0;
  const auto count_to = [](sys_days day) { return static_cast<double>((day - kSpreadsheetEpoch).count()); };
  if (count < count_to(kEarliestDay) || count >= count_to(kLatestDay)) {
    sheet_.refuse(column, "is not a day such as 2026-03-01");
  }
  return {kSpreadsheetEpoch + days(static_cast<int>(count))};
}

sys_days BillPeriods::add(double usd) {
  const auto [start_column, end_column] = columns_of_row();
  const Moment start = read_moment(start_column);
  const auto add_until = [&](sys_days end) {
    usd_[{start.day, end}] += usd;
    return start.day;
  };
  if (!end_column || sheet_.row()[*end_column].empty()) {
    const bool is_month = start.is_month || (is_by_month_ && is_first_of_month(start.day));
    return add_until(is_month ? first_of_next_month(start.day) : start.day + days(1));
  }

  const Moment end = read_moment(*end_column);
  if (end.day < start.day) sheet_.refuse(*end_column, "is before the row's start");
  if (end.is_month) return add_until(first_of_next_month(end.day));
  if (end.time_of_day) {
    const Duration length = (end.day + *end.time_of_day) - (start.day + start.time_of_day.value_or(Duration()));
    // One day, which has 25 hours when the clocks go back.
    if (length <= std::chrono::hours(25)) return add_until(start.day + days(1));
    const std::optional<days> whole_days = start.time_of_day > Duration() ? whole_days_in(length) : std::nullopt;
    if (whole_days) return add_until(start.day + *whole_days);
    if (*end.time_of_day > Duration()) return add_until(end.day + days(1));
  }
  has_row_that_ends_on_its_day_ |= end.day == start.day;
  if (end.day == start.day || are_whole_months_apart(start.day, end.day + days(1))) return add_until(end.day + days(1));
  if (end.time_of_day || are_whole_months_apart(start.day, end.day)) return add_until(end.day);
  const OpenEnded first_row{.line = sheet_.row().line(), .end_column = *end_column};
  open_ended_.try_emplace({start.day, end.day}, first_row).first->second.usd += usd;
  return start.day;
}

// Whether a bare end is the period's last day. Periods follow each other, so the next period's start shows that.
bool BillPeriods::are_open_ends_included() const {
  std::set<sys_days> starts;
  for (const auto& [period, row] : open_ended_) starts.insert(period.first);
  const auto is_followed_after = [&](days gap) {
    return std::ranges::any_of(open_ended_, [&](const auto& row) { return starts.contains(row.first.second + gap); });
  };
  if (is_followed_after(days(0))) return false;
  if (is_followed_after(days(1)) || has_row_that_ends_on_its_day_) return true;
  sheet_.input().fail_at(
      open_ended_.begin()->second.line,
      fmt::format("the day in column {} may be the period's last or the one after, and no other row shows which: add "
                  "the time, 23:59 or 00:00",
                  in_quotes(sheet_.header().titles[open_ended_.begin()->second.end_column])));
}

// A bill whose rows are all dated the first of a month is by the month, although it gives no ends.
bool BillPeriods::has_only_firsts_of_months() const {
  return !has_ends_ && usd_.size() > 1 &&
         std::ranges::all_of(usd_, [](const auto& row) { return is_first_of_month(row.first.first); });
}

std::vector<BilledDays> BillPeriods::finish() const {
  std::vector<BilledDays> periods;
  periods.reserve(usd_.size() + open_ended_.size());
  const bool is_by_month = has_only_firsts_of_months();
  for (const auto& [period, usd] : usd_) {
    periods.push_back({period.first, is_by_month ? first_of_next_month(period.first) : period.second, usd});
  }
  const days last_day(!open_ended_.empty() && are_open_ends_included() ? 1 : 0);
  for (const auto& [period, row] : open_ended_) periods.push_back({period.first, period.second + last_day, row.usd});
  std::ranges::sort(periods, {}, &BilledDays::first);

  std::vector<BilledDays> joined;
  for (const BilledDays& period : periods) {
    if (joined.empty() || period.first >= joined.back().end) {
      joined.push_back(period);
    } else {
      joined.back().end = std::max(joined.back().end, period.end);
      joined.back().usd += period.usd;
    }
  }
  return joined;
}

}  // namespace sandfleet::csv
