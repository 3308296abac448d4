#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/csv/sheet.hpp"

namespace sandfleet::csv {

// Refuses a bill that has both charges and dated totals of them, which would count twice. A bill may consist of totals
// of one kind alone. Totals without a date never get this far, as the sheet skips them.
class TotalsCheck {
 public:
  TotalsCheck(const Sheet& sheet, std::size_t day_column) : sheet_(sheet), day_column_(day_column) {}

  // Takes the sheet's current row. Both throw Fault.
  void add(std::chrono::sys_days day, double usd);
  void finish() const;

 private:
  struct Sum {
    double usd = 0;
    int rows = 0;  // Those with an amount other than 0.

    void add(double amount);
    [[nodiscard]] bool is_repeated_by(double amount) const;
  };

  struct Row {
    double usd = 0;
    std::size_t line = 0;
  };

  const Sheet& sheet_;
  std::size_t day_column_;
  std::optional<bool> has_totals_;
  std::vector<std::string> kind_of_total_;  // The words of the last row's label.
  Row largest_mention_;                     // Of the charges whose label has a word such as "total".
  std::optional<std::chrono::sys_days> last_day_;
  Sum all_rows_;
  Sum rows_of_last_day_;
  std::optional<std::size_t> line_of_closing_sum_;  // The last row's, if it looks like a total in any language.
};

}  // namespace sandfleet::csv
