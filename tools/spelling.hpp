// Text without the differences that JSON's escapes and line breaks make.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kLongestEscape = 6;

// The byte or the escape that a text begins with. The text must not be empty.
class Spelling {
 public:
  explicit Spelling(std::string_view text);

  [[nodiscard]] std::uint8_t size() const { return size_; }

  // Nothing for a line break. An escape beyond ASCII stays one, in lower case.
  [[nodiscard]] std::string_view plain() const { return {plain_.data(), plain_size_}; }

 private:
  void read_escape(std::string_view text);

  std::array<char, kLongestEscape> plain_{};
  std::uint8_t plain_size_ = 1;
  std::uint8_t size_ = 1;
};

[[nodiscard]] std::string plain_spelling(std::string_view text);

}  // namespace sandfleet
