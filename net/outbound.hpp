// What the proxy and direct connections share: looking up a name and reaching a server, under a sandbox's rules.
#pragma once

#include <utility>
// Asio 1.81 needs <utility> to be included first.
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <tl/expected.hpp>

#include "net/egress_context.hpp"
#include "net/socks_tunnel.hpp"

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

// One connection from the daemon to a server, for a program in a sandbox. It goes through the sandbox's proxy if there
// is one, and then never directly. It is closed when the sandbox ends.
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

  // Carries the bytes to and from the server, until the next `open`.
  [[nodiscard]] ByteStream& stream();
  // Tells the server that no more bytes will come.
  [[nodiscard]] Task<> end_output();
  // For options and probes only, as it may lead to a proxy.
  [[nodiscard]] asio::ip::tcp::socket& socket() { return *socket_; }
  // As given to `open`.
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] int port() const { return endpoint_.port(); }
  void close();
  // Closes the connection unless the sandbox's present settings would make it in the same way.
  void close_if_outdated();

 private:
  using Endpoints = std::vector<asio::ip::tcp::endpoint>;

  class SocketStream final : public ByteStream {
   public:
    explicit SocketStream(Outbound& owner) : owner_(owner) {}
    Task<std::optional<std::string_view>> read() override;
    Task<bool> write(std::string_view bytes) override;
    void close() override { owner_.close(); }

   private:
    Outbound& owner_;
    std::string buffer_;
  };

  [[nodiscard]] bool is_outdated() const;
  [[nodiscard]] Task<tl::expected<Endpoints, Failure>> find_within_template(std::string host, int port) const;
  // These return why they failed, or an empty string.
  [[nodiscard]] Task<std::string> connect_directly(Endpoints servers);
  [[nodiscard]] Task<std::string> connect_through_proxy(Endpoints servers);
  [[nodiscard]] Task<std::optional<SocksTunnel::Failure>> open_tunnel(const Endpoints& proxies, std::string target);
  [[nodiscard]] Failure deny(const std::string& host, int port, const char* why) const;
  [[nodiscard]] Task<boost::system::error_code> connect(asio::ip::tcp::endpoint endpoint);

  const EgressContext& context_;
  std::shared_ptr<asio::ip::tcp::socket> socket_;
  std::string host_;
  asio::ip::tcp::endpoint endpoint_;  // The server's, and the last that was tried.
  std::shared_ptr<const ProxyInUse> proxy_;
  SocketStream plain_{*this};
  std::optional<SocksTunnel> tunnel_;
  std::stop_callback<std::function<void()>> on_stop_;
  bool is_counted_ = false;  // Among the connections of all sandboxes.
};

}  // namespace sandfleet
