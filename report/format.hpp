#pragma once

#include <string>
#include <string_view>

#include "report/document.hpp"

namespace sandfleet {

// Rounded for people: "$1,238.42", "$0.00042", "2.86%".
[[nodiscard]] std::string format_number(double value, Unit unit);

// The cell as text that is safe to show on a terminal. Empty for an empty cell.
[[nodiscard]] std::string format_cell(const Cell& cell, Unit unit);

// "1 host", "1,200 hosts".
[[nodiscard]] std::string counted(double count, std::string_view noun);

}  // namespace sandfleet
