#pragma once

#include <cstdint>

#include "core/socks_proxy.hpp"
#include "net/tls_stream.hpp"

namespace sandfleet {

// A connection to a server through a SOCKS5 proxy (RFC 1928, with the login of RFC 1929). `to_proxy` is a connection
// that has just been made, and must outlive the tunnel.
class SocksTunnel final : public ByteStream {
 public:
  struct Failure {
    std::string text;            // Fit for the sandbox's eyes: it has nothing of the proxy's address or login.
    bool is_of_address = false;  // The proxy works, so it may reach another of the server's addresses.
  };

  explicit SocksTunnel(ByteStream& to_proxy) : to_proxy_(to_proxy) {}

  // Call this first. `trust` verifies the proxy if that has TLS. A `host` that is a name is looked up by the proxy.
  [[nodiscard]] Task<std::optional<Failure>> open(const SocksProxy& proxy, TlsContext trust, std::string host,
                                                  int port);

  Task<std::optional<std::string_view>> read() override;
  Task<bool> write(std::string_view bytes) override { return carrier().write(bytes); }
  void close() override { to_proxy_.close(); }

  // Null if the proxy has no TLS.
  [[nodiscard]] TlsStream* tls() { return tls_ ? &*tls_ : nullptr; }

 private:
  [[nodiscard]] ByteStream& carrier() { return tls_ ? *tls_ : to_proxy_; }
  [[nodiscard]] Task<> log_in(const SocksProxy& proxy);
  [[nodiscard]] Task<std::uint8_t> ask_for(std::string host, int port);
  [[nodiscard]] Task<std::string> exchange(std::string request, std::size_t reply_bytes);
  [[nodiscard]] Task<std::string> take(std::size_t bytes);

  ByteStream& to_proxy_;
  std::optional<TlsStream> tls_;
  std::string unread_;  // A server that speaks first may have its greeting arrive with the proxy's last reply.
  std::string last_read_;
};

}  // namespace sandfleet
