// Character tests and trimming that do not depend on the locale.
#pragma once

#include <algorithm>
#include <string_view>

namespace sandfleet::csv {

[[nodiscard]] constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
[[nodiscard]] constexpr bool is_upper(char byte) { return byte >= 'A' && byte <= 'Z'; }
[[nodiscard]] constexpr bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
[[nodiscard]] constexpr bool is_letter(char byte) { return is_upper(byte) || is_lower(byte); }
[[nodiscard]] constexpr bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }
[[nodiscard]] constexpr char to_lower(char byte) { return is_upper(byte) ? static_cast<char>(byte + 32) : byte; }

[[nodiscard]] constexpr bool same_letters(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, {}, to_lower, to_lower);
}

constexpr bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

constexpr bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Spreadsheets put no-break spaces between thousands, and before a unit or "PM".
inline constexpr std::string_view kSpaces[] = {" ", "\t", "\u00a0", "\u202f"};

constexpr bool take_space(std::string_view& text) {
  return std::ranges::any_of(kSpaces, [&](std::string_view space) { return take_prefix(text, space); });
}

[[nodiscard]] constexpr std::string_view trimmed(std::string_view text) {
  if (text.empty() || (is_digit(text.front()) && is_digit(text.back()))) return text;
  while (take_space(text)) continue;
  while (std::ranges::any_of(kSpaces, [&](std::string_view space) { return take_suffix(text, space); })) continue;
  return text;
}

}  // namespace sandfleet::csv
