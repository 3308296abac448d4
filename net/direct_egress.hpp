// The daemon's answers to programs that look up names and connect by themselves, without the HTTP proxy.
#pragma once

#include <optional>
#include <string>

#include "guest/frame.hpp"
#include "net/egress_context.hpp"

namespace sandfleet {

// A program in a sandbox that is calling connect(). A pending read or write completes when the connection ends.
class DirectClient {
 public:
  virtual ~DirectClient() = default;

  // Lets the program's call succeed or fail.
  virtual void answer(Verdict verdict) = 0;

  // Returns an empty string when the program has ended its output, and nothing once the connection is over.
  [[nodiscard]] virtual Task<std::optional<std::string>> receive() = 0;

  // Completes when the connection has room for more. Returns false if the program has gone.
  [[nodiscard]] virtual Task<bool> write(std::string_view bytes) = 0;

  // Both take effect after all that was written.
  virtual void half_close() = 0;
  virtual void reset() = 0;
};

// Whether a program may have an address for `name`. A name that the rules do not allow is not looked up, and is
// reported as a denial on port 53.
[[nodiscard]] Task<Verdict> judge_name(std::string name, const EgressContext& context);

// Connects `client` to a server if the rules allow it, and relays bytes until the connection is over. `host` and `port`
// are as the guest gave them.
[[nodiscard]] Task<> serve_direct_client(DirectClient& client, std::string host, std::uint32_t port,
                                         const EgressContext& context);

}  // namespace sandfleet
