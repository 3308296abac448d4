#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kMostProxyHeadBytes = std::size_t{64} * 1024;

struct ProxyRequest {
  std::string host;  // As `normal_host` gives it.
  int port = 0;
  bool is_tunnel = false;
  std::string for_server;  // The first bytes to send to the server.
};

// Reads a CONNECT, or a request for an http:// URL. Returns nothing until all the request's headers have arrived.
// Throws std::invalid_argument.
[[nodiscard]] std::optional<ProxyRequest> parse_proxy_request(std::string_view bytes);

}  // namespace sandfleet
