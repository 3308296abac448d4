#pragma once

#include <string>

namespace sandfleet {

// A SOCKS5 server of a tenant's choice, through which the daemon makes all of one sandbox's connections.
struct SocksProxy {
  std::string host;  // As from `normal_host`. Empty if the sandbox has no proxy.
  int port = 0;
  std::string username;  // Empty for a proxy that takes no login.
  std::string password;  // Goes only to the proxy and to the sandbox's record.

  bool has_tls = false;
  std::string tls_name;         // What the proxy's certificate must name, if not `host`.
  std::string tls_authorities;  // PEM. If set, these are trusted in place of the host's authorities.

  bool operator==(const SocksProxy&) const = default;

  [[nodiscard]] bool is_set() const { return !host.empty(); }
  [[nodiscard]] std::string address() const {
    return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' + std::to_string(port);
  }
};

}  // namespace sandfleet
