#include "tools/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace sandfleet {

Spelling::Spelling(std::string_view text) : plain_{text[0]} {
  if (text[0] == '\\' && text.size() > 1) read_escape(text);
  if (plain_[0] == '\n' || plain_[0] == '\r') plain_size_ = 0;
}

void Spelling::read_escape(std::string_view text) {
  constexpr std::string_view kLetters = R"("\/bfnrt)";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  if (const std::size_t letter = kLetters.find(text[1]); letter != std::string_view::npos) {
    size_ = 2;
    plain_[0] = kMeanings[letter];
    return;
  }
  if (text[1] != 'u' || text.size() < kLongestEscape) return;
  const std::string_view escape = text.substr(0, kLongestEscape);
  unsigned code = 0;
  if (std::from_chars(escape.begin() + 2, escape.end(), code, 16).ptr != escape.end()) return;
  size_ = kLongestEscape;
  if (code < 0x80) {
    plain_[0] = static_cast<char>(code);
    return;
  }
  plain_size_ = kLongestEscape;
  std::ranges::transform(escape, plain_.begin(), [](char c) { return static_cast<char>(std::tolower(c)); });
}

std::string plain_spelling(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  const auto is_special = [](char c) { return c == '\\' || c == '\n' || c == '\r'; };
  for (;;) {
    const std::string_view ordinary(text.begin(), std::ranges::find_if(text, is_special));
    plain += ordinary;
    text.remove_prefix(ordinary.size());
    if (text.empty()) return plain;
    const Spelling spelling(text);
    plain += spelling.plain();
    text.remove_prefix(spelling.size());
  }
}

}  // namespace sandfleet
