// Keeps amounts that are not in US dollars from being read as if they were.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "cli/csv/sheet.hpp"

namespace sandfleet::csv {

inline constexpr const char* kNotDollars = "is not in US dollars, which the ledger is kept in: convert the bill first";

// `word` must be one word in lower case, such as "eur", "euros" or "€".
[[nodiscard]] bool is_other_currency(std::string_view word);

// Whether a title or a cell names another currency, or another country's dollars as in "CA$3".
[[nodiscard]] bool names_other_currency(std::string_view text);

// Looks for a bill's currency outside its amounts: in their title, above the header and in the other columns. It lives
// while read_bill reads one bill.
class CurrencyCheck {
 public:
  // Throws Fault if the header, or what stands above it, names another currency.
  CurrencyCheck(Sheet& sheet, std::size_t amount_column);

  // Throws Fault if the sheet's current row names another currency.
  void check_row() const;

  // The same for a row without a date, such as "Total (EUR)".
  void check_footer() const;

 private:
  const Sheet& sheet_;
  bool is_settled_;  // The amounts' title says USD, so any other currency belongs to some other column.
  std::vector<std::size_t> currency_columns_;
};

}  // namespace sandfleet::csv
