#pragma once

#include <memory>

#include "async/byte_stream.hpp"
#include "async/condition.hpp"
#include "net/certificate_authority.hpp"

struct ssl_st;  // NOLINT(readability-identifier-naming): OpenSSL's.

namespace sandfleet {

// Whose word a client takes for a server's name.
[[nodiscard]] TlsContext trusting_the_hosts_authorities();
[[nodiscard]] TlsContext trusting_anyone();
// Throws std::invalid_argument unless `pem` has certificates, and all of them can be read.
[[nodiscard]] TlsContext trusting_only(const std::string& pem);

// TLS over another stream, which must outlive it.
class TlsStream final : public ByteStream {
 public:
  explicit TlsStream(ByteStream& below) : below_(below) {}

  // Call one of these two first. Each returns why the handshake failed, or an empty string.
  [[nodiscard]] Task<std::string> accept(TlsContext context);
  // The server must prove to be `host`, as far as `trust` asks for proof.
  [[nodiscard]] Task<std::string> connect(std::string host, TlsContext trust);

  Task<std::optional<std::string_view>> read() override;
  Task<bool> write(std::string_view bytes) override;
  void close() override { below_.close(); }
  // Tells the peer that nothing was cut off. Reading may go on.
  [[nodiscard]] Task<> shut_down();

 private:
  void begin(const TlsContext& context);
  [[nodiscard]] Task<std::string> shake_hands();
  // Repeats a call to OpenSSL, with reads and writes between, until it is done. Returns its SSL_get_error.
  [[nodiscard]] Task<int> drive(std::function<int()> call);
  [[nodiscard]] Task<bool> flush();

  ByteStream& below_;
  std::shared_ptr<ssl_st> ssl_;
  std::string plain_;
  std::string failure_;
  bool is_flushing_ = false;
  Condition flushed_;
};

}  // namespace sandfleet
