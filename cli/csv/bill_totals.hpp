#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/csv/sheet.hpp"

namespace sandfleet::csv {

// Refuses a bill that has both charges and dated totals of them, which would count twice. A bill may consist of totals
// of one kind alone. Totals without a date never get here, because the Sheet skips them. It lives while read_bill reads
// one bill.
class TotalsCheck {
 public:
  TotalsCheck(const Sheet& sheet, std::size_t day_column) : sheet_(sheet), day_column_(day_column) {}

  // Call `add` for each row while it is the sheet's current one, and then `finish`. Both may throw Fault.
  void add(std::chrono::sys_days day, double usd);
  void finish() const;

 private:
  struct Sum {
    double usd = 0;
    int rows = 0;  // Only the rows with an amount other than 0.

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
  Row largest_mention_;                     // The largest charge whose label has a word such as "total".
  std::optional<std::chrono::sys_days> last_day_;
  Sum all_rows_;
  Sum rows_of_last_day_;
  // Set if the last row equals the sum of the others, and so looks like a total in any language.
  std::optional<std::size_t> line_of_closing_sum_;
};

}  // namespace sandfleet::csv
