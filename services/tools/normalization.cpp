#include "services/tools/normalization.hpp"

#include <algorithm>
#include <charconv>
#include <clocale>
#include <cwctype>
#include <optional>

#include "core/utf8.hpp"

namespace sandfleet {
namespace {

std::optional<char32_t> hex_number_at(std::string_view text, std::size_t at, std::size_t digits) {
  if (text.size() < at + digits) return std::nullopt;
  unsigned number = 0;
  const char* end = text.data() + at + digits;
  if (std::from_chars(text.data() + at, end, number, 16).ptr != end) return std::nullopt;
  return number;
}

std::string as_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const std::size_t size = code < 0x800 ? 2 : (code < 0x10000 ? 3 : 4);
  std::string bytes(size, '\0');
  for (std::size_t at = size - 1; at > 0; --at, code >>= 6U) bytes[at] = static_cast<char>(0x80U | (code & 0x3fU));
  bytes[0] = static_cast<char>((0xf00U >> size) | code);
  return bytes;
}

std::string with_case_changed(std::string_view text, wint_t (*change)(wint_t, locale_t)) {
  static const locale_t unicode = [] {
    const locale_t found = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return found != nullptr ? found : ::newlocale(LC_CTYPE_MASK, "C", nullptr);
  }();
  std::string changed;
  while (!text.empty()) {
    const std::size_t size = utf8_character_size(text);
    char32_t code = static_cast<unsigned char>(text[0]) & (size > 1 ? 0x7fU >> size : 0xffU);
    for (std::size_t at = 1; at < size; ++at) code = (code << 6U) | (static_cast<unsigned char>(text[at]) & 0x3fU);
    changed += size > 0 ? as_utf8(change(code, unicode)) : std::string(1, text[0]);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return changed;
}

}  // namespace

TextToken::TextToken(std::string_view text, Escapes escapes) : normalized_{text[0]} {
  if (text[0] == '\n' || text[0] == '\r') size_ = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  if (escapes == Escapes::undone && text[0] == '%') read_byte(text, 1);
  if (escapes == Escapes::undone && text[0] == '\\' && text.size() > 1) read_backslash(text);
  char& first = normalized_[0];
  is_line_break_ = first == '\n' || first == '\r';
  if (is_line_break_ || first == ' ' || first == '\t') normalized_size_ = 0;
  if (first >= 'A' && first <= 'Z') first = static_cast<char>(first - 'A' + 'a');
}

void TextToken::read_backslash(std::string_view text) {
  if ((text[1] == 'u' && read_code_point(text)) || (text[1] == 'x' && read_byte(text, 2))) return;
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kMeanings = "\b\f\n\r\t";
  const std::size_t letter = kLetters.find(text[1]);
  size_ = 2;
  normalized_[0] = letter == std::string_view::npos ? text[1] : kMeanings[letter];
}

bool TextToken::read_byte(std::string_view text, std::size_t prefix_size) {
  const std::optional<char32_t> byte = hex_number_at(text, prefix_size, 2);
  if (!byte) return false;
  size_ = prefix_size + 2;
  normalized_[0] = static_cast<char>(*byte);
  return true;
}

bool TextToken::read_code_point(std::string_view text) {
  std::optional<char32_t> code = hex_number_at(text, 2, 4);
  if (!code) return false;
  size_ = 6;
  const char32_t low = text.substr(size_).starts_with("\\u") ? hex_number_at(text, size_ + 2, 4).value_or(0) : 0;
  if ((*code & 0xfc00U) == 0xd800 && (low & 0xfc00U) == 0xdc00) {
    code = 0x10000 + ((*code & 0x3ffU) << 10U) + (low & 0x3ffU);
    size_ = kLongestEscape;
  }
  normalized_size_ = as_utf8(*code).copy(normalized_.data(), normalized_.size());
  return true;
}

std::string normalize_text(std::string_view text, Escapes escapes) {
  std::string normalized;
  normalized.reserve(text.size());
  while (!text.empty()) {
    const TextToken token(text, escapes);
    normalized += token.normalized();
    text.remove_prefix(token.size());
  }
  return normalized;
}

std::string in_upper_case(std::string_view text) { return with_case_changed(text, ::towupper_l); }
std::string in_lower_case(std::string_view text) { return with_case_changed(text, ::towlower_l); }

}  // namespace sandfleet
