#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sandfleet {

// Escapes the characters that could move a terminal's cursor or change the direction of text, and bytes that are not
// UTF-8.
[[nodiscard]] std::string printable(std::string_view text);

// The text's width in a terminal's columns.
[[nodiscard]] std::size_t width_of(std::string_view text);

}  // namespace sandfleet
