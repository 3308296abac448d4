#include "guest/file_names.hpp"

#include "core/utf8.hpp"

namespace sandfleet {
namespace {

// In UTF-8, the stand-in of a byte 1xyyyyyy is F4 8F 1011101x 10yyyyyy.
constexpr std::string_view kStandInPrefix = "\xf4\x8f";
constexpr std::size_t kStandInBytes = 4;

bool starts_with_stand_in(std::string_view text) {
  return text.starts_with(kStandInPrefix) && utf8_character_size(text) == kStandInBytes && (text[2] & 0xfe) == 0xba;
}

}  // namespace

std::string name_as_text(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t size = starts_with_stand_in(bytes) ? 0 : utf8_character_size(bytes);
    if (size > 0) {
      text += bytes.substr(0, size);
    } else {
      text += kStandInPrefix;
      text += static_cast<char>(0xba | ((bytes[0] >> 6) & 1));
      text += static_cast<char>(0x80 | (bytes[0] & 0x3f));
    }
    bytes.remove_prefix(size > 0 ? size : 1);
  }
  return text;
}

std::string name_as_bytes(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const bool is_stand_in = starts_with_stand_in(text);
    bytes += is_stand_in ? static_cast<char>(0x80 | ((text[2] & 1) << 6) | (text[3] & 0x3f)) : text[0];
    text.remove_prefix(is_stand_in ? kStandInBytes : 1);
  }
  return bytes;
}

}  // namespace sandfleet
