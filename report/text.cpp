#include "report/text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

namespace sandfleet {
namespace {

// Calls `visit` with each character's bytes and code point. The code point is negative for a byte that is not UTF-8.
template <typename Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    const std::string_view bytes = text.substr(0, size > 0 ? size : 1);
    visit(bytes, size > 0 ? code : -1);
    text.remove_prefix(bytes.size());
  }
}

bool steers_the_display(utf8proc_int32_t code) {
  const bool ends_a_line_or_sets_direction = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return ends_a_line_or_sets_direction || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for_each_character(text, [&](std::string_view bytes, utf8proc_int32_t code) {
    if (code < 0) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
    } else if (steers_the_display(code)) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown += bytes;
    }
  });
  return shown;
}

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  for_each_character(text,
                     [&](std::string_view /*bytes*/, utf8proc_int32_t code) { width += utf8proc_charwidth(code); });
  return width;
}

}  // namespace sandfleet
