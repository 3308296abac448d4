#include "cli/csv/bill_totals.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sandfleet::csv {
namespace {

constexpr std::size_t kLongestLabel = 80;

constexpr std::string_view kTotalWords[] = {"total",   "totals",  "subtotal", "sum",    "due",
                                            "payable", "balance", "summe",    "gesamt", "gesamtbetrag"};
constexpr std::string_view kWordsBesideTotals[] = {
    "grand",     "sub",         "amount", "invoice", "bill",    "billed", "charges", "cost",  "costs", "usage",
    "net",       "gross",       "daily",  "day",     "monthly", "month",  "period",  "for",   "the",   "this",
    "of",        "in",          "to",     "pay",     "paid",    "now",    "usd",     "incl",  "excl",  "including",
    "excluding", "with",        "before", "after",   "tax",     "taxes",  "vat",     "new",   "all",   "current",
    "previous",  "outstanding", "by",     "on",      "as",      "at",     "from",    "until", "date"};
constexpr std::string_view kMonthNames[] = {"january", "february", "march",     "april",   "may",      "june",
                                            "july",    "august",   "september", "october", "november", "december"};

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

bool is_part_of_date(const std::string& word) {
  const auto is_its_start = [&](std::string_view month) { return word.size() >= 3 && month.starts_with(word); };
  return is_digit(word.front()) || std::ranges::any_of(kMonthNames, is_its_start);
}

struct Label {
  bool mentions_total = false;  // "Total for project X", but also "Total Energies" and "total_sales".

  // The words, without any date, of a label that is surely a total's: "Total due by Jan 15", "Invoice total".
  std::vector<std::string> total;
};

Label label_of(const Rows& row) {
  const auto is_total_word = [](const std::string& word) { return is_among(kTotalWords, word); };
  const auto goes_with_totals = [&](const std::string& word) {
    return is_total_word(word) || is_among(kWordsBesideTotals, word);
  };
  Label label;
  for (std::size_t column = 0; column < row.size(); ++column) {
    const std::string_view cell = row[column];
    if (cell.empty() || cell.size() > kLongestLabel || is_digit(cell.front())) continue;
    std::vector<std::string> words = words_of(cell);
    if (std::ranges::none_of(words, is_total_word)) continue;
    std::erase_if(words, is_part_of_date);
    if (std::ranges::all_of(words, goes_with_totals)) return {true, std::move(words)};
    label.mentions_total = true;
  }
  return label;
}

}  // namespace

void TotalsCheck::Sum::add(double amount) {
  usd += amount;
  if (amount != 0) ++rows;
}

// Whether `amount` equals the sum, allowing for each row having been rounded to a cent on its own.
bool TotalsCheck::Sum::is_repeated_by(double amount) const {
  return rows > 0 && amount != 0 && std::abs(amount - usd) <= std::min(0.005 * rows, std::abs(usd) / 1000);
}

void TotalsCheck::add(std::chrono::sys_days day, double usd) {
  if (day != last_day_) rows_of_last_day_ = {};
  const Label label = label_of(sheet_.row());
  const bool is_sum = all_rows_.is_repeated_by(usd) || rows_of_last_day_.is_repeated_by(usd);
  const bool is_total = !label.total.empty() || (label.mentions_total && is_sum);
  if (has_totals_ == !is_total) {
    sheet_.refuse(day_column_,
                  "has both a total and other rows, here or above, which would count twice: keep one kind");
  }
  if (has_totals_ && label.total != kind_of_total_) {
    sheet_.refuse(day_column_, "has another kind of total than the row above, which would count twice: keep one kind");
  }
  has_totals_ = is_total;
  kind_of_total_ = label.total;
  if (!is_total && label.mentions_total && usd > largest_mention_.usd) largest_mention_ = {usd, sheet_.row().line()};

  // Two round amounts often add up to the next by chance, so that alone is no sign of a total.
  const bool is_telling = all_rows_.rows >= 3 || (all_rows_.rows == 2 && std::fmod(usd, 0.25) != 0);
  const bool closes_with_sum = day == last_day_ && is_telling && all_rows_.is_repeated_by(usd);
  line_of_closing_sum_ = closes_with_sum ? std::optional(sheet_.row().line()) : std::nullopt;
  all_rows_.add(usd);
  rows_of_last_day_.add(usd);
  last_day_ = day;
}

void TotalsCheck::finish() const {
  const Sum others{all_rows_.usd - largest_mention_.usd, all_rows_.rows - 1};
  if (others.rows > 1 && others.is_repeated_by(largest_mention_.usd)) {
    sheet_.input().fail_at(largest_mention_.line,
                           "this total is the sum of all the other rows, which would count twice: delete it");
  }
  if (!line_of_closing_sum_) return;
  sheet_.input().fail_at(*line_of_closing_sum_,
                         "the last row is the sum of all the others: delete it if it is a total, or move it up if it "
                         "is a charge");
}

}  // namespace sandfleet::csv
