#pragma once

#include <cstdint>
#include <optional>

namespace sandfleet {

enum class DateOrder : std::uint8_t { day_first, month_first };
enum class DecimalMark : std::uint8_t { point, comma };

// How a file writes 01/02/2026 and 1,234. What is not given is inferred from the file's other values.
struct Notation {
  std::optional<DateOrder> date_order;
  std::optional<DecimalMark> decimal_mark;
};

}  // namespace sandfleet
