#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "async/condition.hpp"
#include "async/task.hpp"
#include "core/egress_rules.hpp"
#include "core/sandbox.hpp"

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

// One sandbox's name lookups. Only a few may be under way at once, as all sandboxes share the resolver threads.
struct Lookups {
  int under_way = 0;
  Condition ended;
};

// Serves `client` as an HTTP proxy until the client has gone. The rules are checked against the very address that the
// proxy connects to, so a name cannot resolve to one address for the check and to another for the connection.
[[nodiscard]] Task<> serve_proxy_client(ProxyClient& client, const EgressRules& rules, std::shared_ptr<Lookups> lookups,
                                        std::function<void(Denial)> on_denial, std::stop_token stop);

}  // namespace sandfleet
