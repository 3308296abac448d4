#include "csv/bill_totals.hpp"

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
    "grand", "sub",   "amount", "invoice", "bill",  "billed", "charges", "cost",      "costs",      "usage", "net",
    "gross", "daily", "day",    "monthly", "month", "period", "for",     "the",       "this",       "of",    "in",
    "to",    "pay",   "paid",   "now",     "usd",   "incl",   "excl",    "including", "excluding",  "with",  "before",
    "after", "tax",   "taxes",  "vat",     "new",   "all",    "current", "previous",  "outstanding"};

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

enum class Label : std::uint8_t {
  none,
  mentions_total,  // "Total for project X", but also "Total Energies" and "total_sales".
  total,           // "Total due", "Invoice total (incl. tax)".
};

Label label_of(const Rows& row) {
  Label label = Label::none;
  for (std::size_t column = 0; column < row.size(); ++column) {
    const std::string_view cell = row[column];
    if (cell.empty() || cell.size() > kLongestLabel || is_digit(cell.front())) continue;
    std::vector<std::string> words = words_of(cell);
    if (std::erase_if(words, [](const std::string& word) { return is_among(kTotalWords, word); }) == 0) continue;
    const auto goes_with_totals = [](const std::string& word) {
      return is_digit(word.front()) || is_among(kWordsBesideTotals, word);
    };
    if (std::ranges::all_of(words, goes_with_totals)) return Label::total;
    label = Label::mentions_total;
  }
  return label;
}

}  // namespace

void TotalsCheck::Sum::add(double amount) {
  usd += amount;
  if (amount != 0) ++rows;
}

// Each row may have been rounded to a cent on its own.
bool TotalsCheck::Sum::is_repeated_by(double amount) const {
  return rows > 0 && amount != 0 && std::abs(amount - usd) <= std::min(0.005 * rows, std::abs(usd) / 1000);
}

void TotalsCheck::add(std::chrono::sys_days day, double usd) {
  if (day != last_day_) rows_of_last_day_ = {};
  const Label label = label_of(sheet_.row());
  const bool is_sum = all_rows_.is_repeated_by(usd) || rows_of_last_day_.is_repeated_by(usd);
  const bool is_total = label == Label::total || (label == Label::mentions_total && is_sum);
  if (has_totals_ == !is_total) {
    sheet_.refuse(day_column_,
                  "has both a total and other rows, here or above, which would count twice: keep one kind");
  }
  has_totals_ = is_total;

  // Small round amounts add up to the next by chance.
  const bool is_telling = all_rows_.rows >= 3 || (all_rows_.rows == 2 && std::fmod(usd, 0.25) != 0);
  const bool closes_with_sum = day == last_day_ && is_telling && all_rows_.is_repeated_by(usd);
  line_of_closing_sum_ = closes_with_sum ? std::optional(sheet_.row().line()) : std::nullopt;
  all_rows_.add(usd);
  rows_of_last_day_.add(usd);
  last_day_ = day;
}

void TotalsCheck::finish() const {
  if (!line_of_closing_sum_) return;
  sheet_.input().fail_at(*line_of_closing_sum_,
                         "the last row is the sum of all the others: delete it if it is a total, or move it up if it "
                         "is a charge");
}

}  // namespace sandfleet::csv
