#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "async/condition.hpp"
#include "async/task.hpp"
#include "core/egress_rules.hpp"
#include "core/sandbox.hpp"

namespace sandfleet {

// A connection from inside a sandbox. Its waits end when it does.
class ProxyClient {
 public:
  virtual ~ProxyClient() = default;

  // Empty at the end.
  [[nodiscard]] virtual Task<std::string> read() = 0;

  // Completes when it has room for more. False if it has gone.
  [[nodiscard]] virtual Task<bool> write(std::string_view bytes) = 0;
  virtual void end_output() = 0;

  // Closes it once it has had all that was written.
  virtual void hang_up() = 0;

  // A connection to a server on the loopback of the same sandbox, or nothing if none listens there.
  [[nodiscard]] virtual Task<std::unique_ptr<ProxyClient>> connect_inside(std::string address, int port) = 0;
};

// One sandbox's name lookups. They are few at once, as all sandboxes share the threads that wait for them.
struct Lookups {
  int under_way = 0;
  Condition ended;
};

// Serves it as an HTTP proxy until it has gone. The rules are checked against the very address that is connected to.
[[nodiscard]] Task<> serve_proxy_client(ProxyClient& client, const EgressRules& rules, std::shared_ptr<Lookups> lookups,
                                        std::function<void(Denial)> on_denial, std::stop_token stop);

}  // namespace sandfleet
