// Text without the differences that case, spacing, wrapping and escaping make, in which secrets are looked for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kLongestEscape = 12;  // A surrogate pair in JSON.

// Whether one layer of escapes is undone: those of JSON, of URLs, and \xNN.
enum class Escapes : std::uint8_t { kept, undone };

// The byte, the escape or the line break that a text begins with. The text must not be empty.
class Spelling {
 public:
  Spelling(std::string_view text, Escapes escapes);

  [[nodiscard]] std::size_t size() const { return size_; }

  // What it stands for, with ASCII in lower case. Nothing for white space.
  [[nodiscard]] std::string_view plain() const { return {plain_.data(), plain_size_}; }

  // A line break that is not escaped takes the next line's indentation with it.
  [[nodiscard]] bool is_line_break() const { return is_line_break_; }

 private:
  void read_backslash(std::string_view text);
  bool read_byte(std::string_view text, std::size_t prefix_size);
  bool read_code_point(std::string_view text);

  std::array<char, 4> plain_{};
  std::size_t plain_size_ = 1;
  std::size_t size_ = 1;
  bool is_line_break_ = false;
};

[[nodiscard]] std::string plain_spelling(std::string_view text, Escapes escapes);

// Letters beyond ASCII change too. Bytes that are not UTF-8 stay.
[[nodiscard]] std::string in_upper_case(std::string_view text);
[[nodiscard]] std::string in_lower_case(std::string_view text);

}  // namespace sandfleet
