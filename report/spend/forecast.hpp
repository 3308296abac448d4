#pragma once

#include <optional>

#include "report/spend/spend.hpp"

namespace sandfleet {

// What the current month will come to, if the rest of it goes as the last week did.
struct SpendForecast {
  Period month;
  double spent_usd = 0;
  double month_end_usd = 0;
  Period basis;  // The time from which the rate of spending is taken.
};

// Nothing unless the query's range has a part in the current month, and a daemon has been up.
[[nodiscard]] std::optional<SpendForecast> forecast(Ledgers ledgers, const SpendQuery& query, WallTime now);

}  // namespace sandfleet
