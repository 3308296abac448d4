// The figures of a group, under the names that JSON and CSV share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/document.hpp"
#include "report/spend/spend.hpp"

namespace sandfleet {

struct Measure {
  std::string name;
  Unit unit = Unit::number;
  std::optional<double> value;  // Nothing for a rate or a percentile if there were no runs.
};

[[nodiscard]] std::vector<Measure> measures_of(const Spend& spend);

// A row for each group, with every measure.
[[nodiscard]] Table spend_table(const SpendReport& report);

}  // namespace sandfleet
