#include "csv/bill_reader.hpp"

#include <cmath>
#include <map>

#include "csv/sheet.hpp"

namespace sandfleet {
namespace {

using csv::Sheet;
using csv::take_prefix;
using csv::take_suffix;
using std::chrono::sys_days;

enum BillColumn : std::uint8_t { day_column, amount_column, currency_column };

constexpr double kMostUsd = 1e12;
constexpr const char* kNotDollars = "is not in US dollars, which the ledger is kept in: convert the bill first";

bool is_other_currency(std::string_view word) {
  static constexpr std::string_view kCodes[] = {"aed",  "aud", "brl", "cad", "chf", "cny", "czk", "dkk", "eur",
                                                "euro", "gbp", "hkd", "huf", "ils", "inr", "jpy", "krw", "mxn",
                                                "nok",  "nzd", "pln", "rub", "sek", "sgd", "twd", "zar"};
  static constexpr std::string_view kSigns[] = {"€", "£", "¥", "₹", "₩", "₽"};
  return std::ranges::count(kCodes, word) > 0 ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return word.find(sign) != std::string_view::npos; });
}

bool names_other_currency(std::string_view text) {
  const std::size_t sign = text.find('$');
  const std::string_view before = sign == std::string_view::npos ? "" : text.substr(0, sign);
  const bool is_other_dollar = !before.empty() && csv::is_upper(before.back()) && !before.ends_with("US");
  return is_other_dollar || std::ranges::any_of(csv::words_of(text), is_other_currency);
}

std::vector<csv::WantedColumn> wanted_columns(const BillOptions& options) {
  return {
      {.what = "dates",
       .flag = "--date-column",
       .chosen = options.date_column,
       .usual_names = {{"date", "day", "usagedate", "chargeperiodstart"},
                       {"billingdate", "usagestartdate", "startdate", "periodstart", "period", "timestamp"}},
       .may_follow_name = [](std::string_view word) { return word == "utc"; },
       .is_required = true},
      {.what = "amounts",
       .flag = "--amount-column",
       .chosen = options.amount_column,
       .usual_names = {{"amount_usd", "cost_usd", "billed_usd", "usd"},
                       {"billedcost", "billedamount", "billed"},
                       {"amount", "cost", "charge", "charges", "spend", "total", "totalcost", "totalamount"}},
       .may_follow_name = [](std::string_view word) { return word == "usd" || is_other_currency(word); },
       .is_required = true},
      {.what = "currencies",
       .flag = "--amount-column",
       .usual_names = {{"billingcurrency"}, {"currency", "currencycode"}}},
  };
}

struct Amount {
  std::string_view figure;
  int minus_signs = 0;
};

// The sign and the currency stand in either order and on either side: -$3, $-3, 3- $, ($3), $ (3).
Amount split_amount(std::string_view cell) {
  Amount amount{cell};
  std::string_view& text = amount.figure;
  for (std::size_t before = SIZE_MAX; text.size() < before; text = csv::trimmed(text)) {
    before = text.size();
    if (text.starts_with('(') && take_suffix(text, ")") && take_prefix(text, "(")) ++amount.minus_signs;
    for (const std::string_view minus : {"-", "−"}) {
      if (take_prefix(text, minus) || take_suffix(text, minus)) ++amount.minus_signs;
    }
    for (const std::string_view currency : {"US$", "USD", "usd", "$"}) {
      if (!take_prefix(text, currency)) take_suffix(text, currency);
    }
  }
  return amount;
}

double read_amount(Sheet& sheet, std::size_t column) {
  const std::string_view cell = sheet.filled_cell(column);
  const auto [figure, minus_signs] = split_amount(cell);
  if (figure.empty() && minus_signs == 1) return 0;  // The accountants' dash.
  const std::optional<double> usd = sheet.number(column, figure);
  if (!usd && names_other_currency(cell)) sheet.refuse(column, kNotDollars);
  if (!usd || minus_signs > 1) sheet.refuse(column, "is not an amount");
  if (*usd > kMostUsd) sheet.refuse(column, "is more than the limit of a trillion dollars");
  return minus_signs == 0 ? *usd : -*usd;
}

// As written, whatever time and offset follow it: the provider has already decided which day a charge is on.
sys_days read_day(Sheet& sheet, std::size_t column) {
  const std::string_view cell = sheet.filled_cell(column);
  if (const auto date = csv::parse_date(cell)) return sheet.day(column, *date);
  const bool is_day_count = cell.size() >= 5 && std::ranges::all_of(cell.substr(0, 5), csv::is_digit);
  const double days = is_day_count ? sheet.number(column, cell).value_or(0) : 0;
  const auto count_to = [](sys_days day) { return static_cast<double>((day - csv::kSpreadsheetEpoch).count()); };
  if (days < count_to(csv::kEarliestDay) || days >= count_to(csv::kLatestDay)) {
    sheet.refuse(column, "is not a day such as 2026-03-01");
  }
  return csv::kSpreadsheetEpoch + std::chrono::days(static_cast<int>(days));
}

bool is_labelled_total(const csv::Rows& row) {
  for (std::size_t column = 0; column < row.size(); ++column) {
    if (csv::is_bare_total_label(row[column])) return true;
  }
  return false;
}

struct DaySum {
  double usd = 0;
  bool is_from_total = false;
};

}  // namespace

std::vector<BilledDay> read_bill(const std::string& path, const BillOptions& options) {
  const auto figure_in = [](std::string_view cell) { return split_amount(cell).figure; };
  Sheet sheet(path, {wanted_columns(options), options.notation, figure_in, {.progress = options.progress}});
  const csv::Header& header = sheet.header();
  const std::string& amount_title = header.titles[*header.places[amount_column]];
  if (names_other_currency(amount_title)) {
    sheet.input().fail_at(header.line, "column " + csv::in_quotes(amount_title) + " " + kNotDollars);
  }
  // Beside an amount that says it is in dollars, a currency is that of some other column.
  const bool says_usd = std::ranges::count(csv::words_of(amount_title), "usd") > 0;

  std::map<sys_days, DaySum> sums;
  while (sheet.next()) {
    if (const auto place = header.places[currency_column]; place && !says_usd) {
      if (!split_amount(sheet.row()[*place]).figure.empty()) sheet.refuse(*place, kNotDollars);
    }
    const sys_days day = read_day(sheet, *header.places[day_column]);
    const bool is_total = is_labelled_total(sheet.row());
    const auto [sum, is_new] = sums.try_emplace(day, DaySum{.is_from_total = is_total});
    if (!is_new && is_total != sum->second.is_from_total) {
      sheet.refuse(*header.places[day_column],
                   "has both a total and other rows, which would count twice: keep one kind");
    }
    sum->second.usd += read_amount(sheet, *header.places[amount_column]);
  }
  if (sums.empty()) sheet.input().fail_at(header.line, "there are no rows below the header");

  std::vector<BilledDay> days;
  days.reserve(sums.size());
  for (const auto& [day, sum] : sums) {
    days.push_back({*options.calendar.parse(Calendar().name_of(day, TimeUnit::day)), sum.usd});
  }
  return days;
}

}  // namespace sandfleet
