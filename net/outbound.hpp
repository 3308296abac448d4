// What the proxy and direct connections share: looking up a name and reaching a server, under a sandbox's rules.
#pragma once

#include <utility>
// Asio 1.81 needs <utility> to be included first.
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "net/egress_context.hpp"

namespace sandfleet {

// The `why` of a Denial whose host no entry names.
inline constexpr const char* kNotInNetwork = "it is not in the template's network";
inline constexpr const char* kNotInOwnNetwork = "the sandbox's own network settings deny it";

struct LookupResult {
  std::vector<asio::ip::address> addresses;
  bool may_succeed_later = false;  // There are no addresses, but no name server said that the name has none.
};

// Asks the host's resolver, unless `host` is an address. The caller must have checked `host` against the rules.
[[nodiscard]] Task<LookupResult> resolve(const EgressContext& context, std::string host);

// One connection from the daemon to a server, for a program in a sandbox. It is closed when the sandbox ends.
class Outbound {
 public:
  struct Failure {
    bool is_denial = false;
    std::string text;
  };

  Outbound(const Executor& executor, const EgressContext& context);
  Outbound(const Outbound&) = delete;
  Outbound& operator=(const Outbound&) = delete;
  ~Outbound();

  // Checks the rules, reports a denial, and connects. The rules are checked against the very address that is connected
  // to, so a name cannot resolve to one address for the check and to another for the connection.
  [[nodiscard]] Task<std::optional<Failure>> open(std::string host, int port);

  [[nodiscard]] asio::ip::tcp::socket& socket() { return *socket_; }
  // As given to `open`.
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] int port() const { return endpoint_.port(); }
  void close();
  void close_if_filtered();

 private:
  [[nodiscard]] Failure deny(const std::string& host, int port, const char* why) const;
  [[nodiscard]] Task<boost::system::error_code> connect(asio::ip::tcp::endpoint endpoint);

  const EgressContext& context_;
  std::shared_ptr<asio::ip::tcp::socket> socket_;
  std::string host_;
  asio::ip::tcp::endpoint endpoint_;  // The last that was tried.
  std::stop_callback<std::function<void()>> on_stop_;
  bool is_counted_ = false;  // Among the connections of all sandboxes.
};

}  // namespace sandfleet
