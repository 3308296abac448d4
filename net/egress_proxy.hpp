#pragma once

#include <memory>
#include <string>

#include "net/egress_context.hpp"

namespace sandfleet {

// One connection with a program inside a sandbox. A pending read or write completes when the connection ends.
class ProxyClient {
 public:
  virtual ~ProxyClient() = default;

  // Returns an empty string at the end of the input.
  [[nodiscard]] virtual Task<std::string> read() = 0;

  // Completes when the connection has room for more. Returns false if the program has gone.
  [[nodiscard]] virtual Task<bool> write(std::string_view bytes) = 0;
  virtual void end_output() = 0;

  // Closes the connection, once the program has received all that was written.
  virtual void hang_up() = 0;

  // A connection to a server on the loopback of the same sandbox, or nothing if none listens there.
  [[nodiscard]] virtual Task<std::unique_ptr<ProxyClient>> connect_inside(std::string address, int port) = 0;
};

// Serves `client` as an HTTP proxy until the client has gone.
[[nodiscard]] Task<> serve_proxy_client(ProxyClient& client, const EgressContext& context);

}  // namespace sandfleet
