#pragma once

#include <memory>

#include "async/byte_stream.hpp"
#include "net/certificate_authority.hpp"

struct ssl_st;  // NOLINT(readability-identifier-naming): OpenSSL's.

namespace sandfleet {

// TLS over another stream, which must outlive it. Unlike other streams it takes only one operation at a time.
class TlsStream final : public ByteStream {
 public:
  explicit TlsStream(ByteStream& below) : below_(below) {}

  // Call one of these two first. Each returns why the handshake failed, or an empty string.
  [[nodiscard]] Task<std::string> accept(TlsContext context);
  // The server must prove to be `host`, by the authorities that the daemon's own machine trusts.
  [[nodiscard]] Task<std::string> connect(std::string host);

  Task<std::optional<std::string_view>> read() override;
  Task<bool> write(std::string_view bytes) override;
  void close() override { below_.close(); }
  // Tells the peer that nothing was cut off.
  [[nodiscard]] Task<> shut_down();

 private:
  void begin(const TlsContext& context);
  [[nodiscard]] Task<std::string> shake_hands();
  // Repeats a call to OpenSSL, with reads and writes between, until it is done. Returns its SSL_get_error.
  [[nodiscard]] Task<int> drive(std::function<int()> call);

  ByteStream& below_;
  std::shared_ptr<ssl_st> ssl_;
  std::string plain_;
  std::string failure_;
};

}  // namespace sandfleet
