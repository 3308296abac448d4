#include "core/base64.hpp"

#include <openssl/evp.h>

namespace sandfleet {

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string text) {
  std::erase_if(text, [](char c) { return c == '\n' || c == '\r'; });
  text.erase(text.find_last_not_of('=') + 1);
  // OpenSSL would read padding in the middle as zeros.
  if (text.size() % 4 == 1 || text.find('=') != std::string::npos) return std::nullopt;
  const std::size_t size = text.size() * 3 / 4;
  text.resize((text.size() + 3) / 4 * 4, '=');

  std::string bytes(text.size() / 4 * 3, '\0');
  const int decoded =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (decoded != static_cast<int>(bytes.size())) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace sandfleet
