#include "cli/csv/bill_reader.hpp"

#include <chrono>
#include <cstdint>

#include "cli/csv/bill_periods.hpp"
#include "cli/csv/bill_totals.hpp"
#include "cli/csv/currencies.hpp"
#include "cli/csv/sheet.hpp"

namespace sandfleet {
namespace {

using csv::Sheet;
using csv::take_prefix;
using csv::take_suffix;
using std::chrono::sys_days;

enum BillColumn : std::uint8_t { day_column, amount_column };

constexpr double kMostUsd = 1e12;

std::vector<csv::WantedColumn> wanted_columns(const BillOptions& options) {
  return {
      {.what = "dates",
       .flag = "--date-column",
       .chosen = options.date_column,
       .usual_names = {{"date", "day", "usagedate", "chargeperiodstart"},
                       {"billingdate", "usagestartdate", "lineitemusagestartdate", "startdate", "periodstart", "period",
                        "timestamp"},
                       {"start", "from", "billingperiodstart", "month"}},
       .may_follow_name = [](std::string_view word) { return word == "utc"; },
       .is_required = true},
      {.what = "amounts",
       .flag = "--amount-column",
       .chosen = options.amount_column,
       .usual_names = {{"amount_usd", "cost_usd", "billed_usd", "usd"},
                       {"billedcost", "billedamount", "billed"},
                       {"amount", "cost", "charge", "charges", "spend", "total", "totalcost", "totalamount"},
                       {"lineitemunblendedcost", "costinbillingcurrency"}},
       .may_follow_name = [](std::string_view word) { return word == "usd" || csv::is_other_currency(word); },
       .is_required = true},
  };
}

struct Amount {
  std::string_view figure;
  int minus_signs = 0;
};

// Takes the signs and the currency off a figure. They may stand in either order and on either side: -$3, $-3, 3- $,
// ($3), $ (3).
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
  if (figure.empty() && minus_signs == 1) return 0;  // Accountants write zero as a dash.
  const std::optional<double> usd = sheet.number(column, figure);
  if (!usd && csv::names_other_currency(cell)) sheet.refuse(column, csv::kNotDollars);
  if (!usd || minus_signs > 1) sheet.refuse(column, "is not an amount");
  if (*usd > kMostUsd) sheet.refuse(column, "is more than the limit of a trillion dollars");
  return minus_signs == 0 ? *usd : -*usd;
}

}  // namespace

std::vector<BilledPeriod> read_bill(const std::string& path, const BillOptions& options) {
  const auto figure_in = [](std::string_view cell) { return split_amount(cell).figure; };
  Sheet sheet(path, {wanted_columns(options), options.notation, figure_in, {.progress = options.progress}});
  const csv::Header& header = sheet.header();
  const csv::CurrencyCheck currencies(sheet, *header.places[amount_column]);
  csv::TotalsCheck totals(sheet, *header.places[day_column]);
  csv::BillPeriods periods(sheet, *header.places[day_column], /*is_chosen=*/!options.date_column.empty());
  const std::function<void()> check_footer = [&] { currencies.check_footer(); };
  while (sheet.next(check_footer)) {
    currencies.check_row();
    const double usd = read_amount(sheet, *header.places[amount_column]);
    totals.add(periods.add(usd), usd);
  }
  totals.finish();

  const auto start_of = [&](sys_days day) {
    return options.calendar.parse(Calendar().name_of(day, TimeUnit::day))->start;
  };
  std::vector<BilledPeriod> billed;
  for (const auto& [first, end, usd] : periods.finish()) billed.push_back({{start_of(first), start_of(end)}, usd});
  if (billed.empty()) sheet.input().fail_at(header.line, "there are no rows below the header");
  return billed;
}

}  // namespace sandfleet
