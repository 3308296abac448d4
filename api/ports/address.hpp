#pragma once

#include <optional>
#include <string>

#include "api/http/message.hpp"
#include "api/ports/sandbox_domain.hpp"

namespace sandfleet::ports {

// The server that a request is for.
struct Address {
  // How the request names it. Only with `host_name` does the server have an origin of its own.
  enum Way : std::uint8_t { path, headers, host_name };

  Way way = path;
  std::string sandbox;
  int port = 0;        // 0 if the request names no valid port.
  std::string target;  // The path and the query, as the server is to see them.
  std::string prefix;  // What the request's path has before the server's.
};

// Returns nothing if the request is for the daemon itself.
[[nodiscard]] std::optional<Address> address_of(const HttpExchange& exchange, const SandboxDomain& domain);

// Reads PORT-ID.DOMAIN, with or without a TCP port at its end. The result has no `target`.
[[nodiscard]] std::optional<Address> address_in_host(std::string_view host, const SandboxDomain& domain);

}  // namespace sandfleet::ports
