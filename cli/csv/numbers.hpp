#pragma once

#include <optional>
#include <string_view>

#include "cli/csv/notation.hpp"

namespace sandfleet::csv {

// Accepts an exponent, and thousands set apart by the other mark, by spaces or by apostrophes. The result may be
// infinite or NaN.
[[nodiscard]] std::optional<double> parse_number(std::string_view text, DecimalMark mark);

// The decimal mark, if the text is a number with only one of the two marks.
[[nodiscard]] std::optional<DecimalMark> decimal_mark_shown(std::string_view text);

struct FigureAndUnit {
  std::string_view figure;
  std::string_view unit;  // Empty if there is none.
};

// Splits off the letters at the end: "512 MiB" gives "512" and "MiB".
[[nodiscard]] FigureAndUnit split_unit(std::string_view text);

}  // namespace sandfleet::csv
