#pragma once

#include <optional>
#include <string_view>

#include "cli/csv/notation.hpp"

namespace sandfleet::csv {

// Takes an exponent, and thousands set apart by the other mark, spaces or apostrophes. The result may not be finite.
[[nodiscard]] std::optional<double> parse_number(std::string_view text, DecimalMark mark);

// The mark, if the text is a number with only one of the two.
[[nodiscard]] std::optional<DecimalMark> decimal_mark_shown(std::string_view text);

struct FigureAndUnit {
  std::string_view figure;
  std::string_view unit;  // Empty if there is none.
};

// Takes the letters at the end apart: "512" and "MiB" of "512 MiB".
[[nodiscard]] FigureAndUnit split_unit(std::string_view text);

}  // namespace sandfleet::csv
