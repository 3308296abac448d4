#include "guest/sealed_stream.hpp"

#include <sodium.h>

#include <boost/endian/conversion.hpp>
#include <stdexcept>

namespace sandfleet {
namespace {

constexpr std::size_t kSizeBytes = 4;
static_assert(SealedStream::kEmptyRecordBytes == kSizeBytes + crypto_secretbox_MACBYTES);
static_assert(kMessageKeyBytes == crypto_hash_sha256_BYTES);
static_assert(kMessageKeyBytes == crypto_auth_hmacsha256_BYTES && LaterSecrets::kProofBytes == kMessageKeyBytes);

std::string hmac_of(std::string_view secret, std::string_view text) {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, reinterpret_cast<const unsigned char*>(secret.data()), secret.size());
  crypto_auth_hmacsha256_update(&state, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  std::string sum(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(sum.data()));
  return sum;
}

}  // namespace

std::string channel_key(std::string_view secret, std::string_view key_share) {
  const std::string both = std::string(secret).append(key_share);
  std::string key(kMessageKeyBytes, '\0');
  crypto_hash_sha256(reinterpret_cast<unsigned char*>(key.data()), reinterpret_cast<const unsigned char*>(both.data()),
                     both.size());
  return key;
}

LaterSecrets later_secrets(std::string_view secret, std::string_view guests_challenge,
                           std::string_view daemons_challenge) {
  const std::string both = std::string(guests_challenge).append(daemons_challenge);
  return {.proof = hmac_of(secret, "proof" + both), .key = hmac_of(secret, "key" + both)};
}

std::string SealedStream::seal(std::string_view text) {
  const std::string sealed = seal_message(key_, next_, text);
  ++next_.number;
  std::string record(kSizeBytes, '\0');
  boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(record.data()),
                                  static_cast<std::uint32_t>(sealed.size()));
  return record + sealed;
}

std::string SealedStream::unseal(std::string_view bytes) {
  unfinished_ += bytes;
  std::string text;
  std::string_view rest = unfinished_;
  while (rest.size() >= kSizeBytes) {
    const std::size_t size = boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(rest.data()));
    if (size > kMostTextBytes + crypto_secretbox_MACBYTES) throw std::runtime_error("a record is too long");
    if (rest.size() < kSizeBytes + size) break;
    const std::optional<std::string> opened = unseal_message(key_, next_, rest.substr(kSizeBytes, size));
    if (!opened) throw std::runtime_error("a record is forged or out of order");
    ++next_.number;
    has_passed_an_empty_record_ |= opened->empty();
    text += *opened;
    rest.remove_prefix(kSizeBytes + size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

}  // namespace sandfleet
