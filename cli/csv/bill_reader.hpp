// Reads what a provider billed for each day or longer period. docs/traces.md describes the format.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "cli/csv/notation.hpp"
#include "core/calendar.hpp"

namespace sandfleet {

struct BilledPeriod {
  Period days;     // One or more whole days.
  double usd = 0;  // Negative for a credit.
};

struct BillOptions {
  Calendar calendar;

  // Empty for a column that is found by its usual names.
  std::string date_column;
  std::string amount_column;

  Notation notation;

  // Called often with the bytes read so far and the file's size, which is 0 for a pipe.
  std::function<void(std::size_t done, std::size_t total)> progress;
};

// "-" is standard input. Returns at least one period, in order and without overlaps, each with its rows added up.
// Throws std::runtime_error, which names the file and line.
[[nodiscard]] std::vector<BilledPeriod> read_bill(const std::string& path, const BillOptions& options);

}  // namespace sandfleet
