#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sandfleet {

inline constexpr std::size_t kMostProxyHeadBytes = std::size_t{64} * 1024;

struct ProxyRequest {
  std::string host;  // In its normal form.
  int port = 0;
  bool is_tunnel = false;
  std::string for_server;  // What to send there first.
};

// Reads a CONNECT, or a request for an http:// URL. Nothing if its head is not whole yet. Throws std::invalid_argument.
[[nodiscard]] std::optional<ProxyRequest> parse_proxy_request(std::string_view bytes);

}  // namespace sandfleet
