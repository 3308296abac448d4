#include "guest/sealed_message.hpp"

#include <sodium.h>

#include <array>
#include <cstring>
#include <stdexcept>

namespace sandfleet {
namespace {

static_assert(kMessageKeyBytes == crypto_secretbox_KEYBYTES);

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void initialize_sodium() {
  static const int status = sodium_init();
  if (status < 0) throw std::runtime_error("libsodium cannot be initialized");
}

const unsigned char* checked_key(std::string_view key) {
  if (key.size() != kMessageKeyBytes) throw std::invalid_argument("a message's key has the wrong size");
  return bytes_of(key);
}

std::array<unsigned char, crypto_secretbox_NONCEBYTES> nonce_for(MessageLabel label) {
  std::array<unsigned char, crypto_secretbox_NONCEBYTES> nonce{};
  std::memcpy(nonce.data(), &label.number, sizeof label.number);
  nonce.back() = static_cast<unsigned char>(label.direction);
  return nonce;
}

}  // namespace

std::string seal_message(std::string_view key, MessageLabel label, std::string_view text) {
  initialize_sodium();
  std::string sealed(text.size() + crypto_secretbox_MACBYTES, '\0');
  crypto_secretbox_easy(room_in(sealed), bytes_of(text), text.size(), nonce_for(label).data(), checked_key(key));
  return sealed;
}

std::optional<std::string> unseal_message(std::string_view key, MessageLabel label, std::string_view sealed) {
  initialize_sodium();
  if (sealed.size() < crypto_secretbox_MACBYTES) return std::nullopt;
  std::string text(sealed.size() - crypto_secretbox_MACBYTES, '\0');
  const int failure = crypto_secretbox_open_easy(room_in(text), bytes_of(sealed), sealed.size(),
                                                 nonce_for(label).data(), checked_key(key));
  if (failure != 0) return std::nullopt;
  return text;
}

}  // namespace sandfleet
