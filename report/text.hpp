#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sandfleet {

// With escapes for what could move a terminal's cursor or turn a line around, and for bytes that are not UTF-8.
[[nodiscard]] std::string printable(std::string_view text);

// In a terminal's columns.
[[nodiscard]] std::size_t width_of(std::string_view text);

}  // namespace sandfleet
