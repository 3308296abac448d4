// Normalizes text for the search for secrets, by removing the differences that case, spacing, wrapping and escaping
// make.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kLongestEscape = 12;  // A surrogate pair in JSON.

// Whether to undo one layer of escapes: those of JSON, those of URLs, and \xNN.
enum class Escapes : std::uint8_t { kept, undone };

// The first unit of a text, which is one byte, one escape or one line break. The text must not be empty.
class TextToken {
 public:
  TextToken(std::string_view text, Escapes escapes);

  // How many bytes of the text the token takes.
  [[nodiscard]] std::size_t size() const { return size_; }

  // The bytes that the token stands for, with ASCII in lower case. Empty for white space.
  [[nodiscard]] std::string_view normalized() const { return {normalized_.data(), normalized_size_}; }

  // A line break that is not escaped includes the next line's indentation.
  [[nodiscard]] bool is_line_break() const { return is_line_break_; }

 private:
  void read_backslash(std::string_view text);
  bool read_byte(std::string_view text, std::size_t prefix_size);
  bool read_code_point(std::string_view text);

  std::array<char, 4> normalized_{};
  std::size_t normalized_size_ = 1;
  std::size_t size_ = 1;
  bool is_line_break_ = false;
};

// Joins the normalized bytes of all of the text's tokens.
[[nodiscard]] std::string normalize_text(std::string_view text, Escapes escapes);

// These also change letters beyond ASCII. Bytes that are not UTF-8 stay as they are.
[[nodiscard]] std::string in_upper_case(std::string_view text);
[[nodiscard]] std::string in_lower_case(std::string_view text);

}  // namespace sandfleet
