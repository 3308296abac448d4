#include "net/egress_proxy.hpp"

#include <boost/asio/this_coro.hpp>

#include "async/condition.hpp"
#include "net/credential_proxy.hpp"
#include "net/http_parts.hpp"
#include "net/proxy_reply.hpp"
#include "net/proxy_request.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;

// The loopback addresses that `host` stands for inside a sandbox. Empty if `host` is not a loopback name or address.
std::vector<std::string> loopback_addresses_of(const std::string& host) {
  if (host == "localhost") return {"127.0.0.1", "::1"};
  error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  if (error || !(address.is_loopback() || host == "0.0.0.0")) return {};
  return {address.to_string()};
}

class TunnelStream final : public ByteStream {
 public:
  // `early` came together with the CONNECT.
  TunnelStream(ProxyClient& client, std::string early) : client_(client), early_(std::move(early)) {}

  Task<std::optional<std::string_view>> read() override {
    last_read_ = std::exchange(early_, {});
    if (last_read_.empty()) last_read_ = co_await client_.read();
    co_return last_read_;
  }
  Task<bool> write(std::string_view bytes) override { return client_.write(bytes); }
  void close() override { client_.hang_up(); }

 private:
  ProxyClient& client_;
  std::string early_;
  std::string last_read_;
};

// Serves one proxy client: reads its request, checks the rules, connects, and relays bytes both ways.
class ProxySession {
 public:
  ProxySession(const Executor& executor, ProxyClient& client, const EgressContext& context)
      : executor_(executor), client_(client), context_(context), rules_(context.rules), server_(executor, context) {}

  Task<> run() {
    const std::string refusal = co_await open();
    if (own_server_) co_return co_await relay_inside();
    if (refusal.empty() && request_.is_tunnel && context_.find_credential(request_.host, request_.port))
      co_return co_await relay_with_credential();
    if (refusal.empty()) co_return co_await relay();
    co_await client_.write(refusal);
    client_.end_output();
    co_await discard_input();
  }

 private:
  // Connects to the server that the client asks for. Returns an error reply for the client, or an empty string.
  Task<std::string> open() {
    try {
      co_await read_request();
    } catch (const std::invalid_argument& error) {
      co_return plain_reply("400 Bad Request", error.what());
    }
    co_await connect_inside();
    if (own_server_) co_return std::string();
    const std::optional<Outbound::Failure> failure = co_await server_.open(request_.host, request_.port);
    if (!failure) co_return std::string();
    if (!failure->is_denial) co_return plain_reply("502 Bad Gateway", failure->text);
    co_return plain_reply("403 Denied by the sandbox's network rules", failure->text, "X-Sandfleet-Denied: 1\r\n");
  }

  // Programs choose the proxy by the host's name alone. So once a rule claims one port of the host's loopback, requests
  // for the sandbox's own servers on all the other ports come here too.
  Task<> connect_inside() {
    const std::vector<std::string> addresses = loopback_addresses_of(request_.host);
    const auto is_the_hosts = [this](const std::string& address) {
      return rules_.allows_host(request_.host, request_.port) &&
             rules_.allows_address(parse_address(address).value(), request_.port);
    };
    if (std::ranges::any_of(addresses, is_the_hosts)) co_return;
    for (const std::string& address : addresses) {
      if (!own_server_) own_server_ = co_await client_.connect_inside(address, request_.port);
    }
  }

  Task<> read_request() {
    for (std::string bytes;;) {
      const std::string more = co_await client_.read();
      if (more.empty()) throw std::invalid_argument("the request is cut short");
      bytes += more;
      // Parsing again after every byte would take quadratic time.
      const bool may_be_whole =
          bytes.find("\r\n\r\n", bytes.size() - std::min(bytes.size(), more.size() + 3)) != std::string::npos;
      if (!may_be_whole && bytes.size() > more.size() && bytes.size() < kMostProxyHeadBytes) continue;
      std::optional<ProxyRequest> request = parse_proxy_request(bytes);
      if (!request) continue;
      request_ = std::move(*request);
      co_return;
    }
  }

  Task<> relay() {
    if (request_.is_tunnel) co_await client_.write("HTTP/1.1 200 OK\r\n\r\n");
    spawn(executor_, pass_replies());
    bool is_open = true;
    std::string bytes = std::move(request_.for_server);
    do {
      // After a failed write the proxy goes on reading from the client, so that the server's reply still reaches it.
      if (is_open) is_open = co_await server_.stream().write(bytes);
      bytes = co_await client_.read();
    } while (!bytes.empty());
    server_.close();
    while (!has_passed_replies_) co_await passed_.wait();
  }

  Task<> relay_with_credential() {
    co_await client_.write("HTTP/1.1 200 OK\r\n\r\n");
    TunnelStream program(client_, std::move(request_.for_server));
    co_await serve_with_credential(program, server_, context_);
    server_.close();
    client_.hang_up();
    co_await discard_input();
  }

  Task<> pass_replies() {
    for (bool is_open = true; is_open;) {
      const std::optional<std::string_view> bytes = co_await server_.stream().read();
      is_open = bytes && !bytes->empty();
      if (is_open) is_open = co_await pass_on(*bytes);
    }
    co_await end_replies();
  }

  Task<> relay_inside() {
    if (request_.is_tunnel) co_await client_.write("HTTP/1.1 200 OK\r\n\r\n");
    spawn(executor_, pass_own_replies());
    std::string bytes = std::move(request_.for_server);
    do {
      co_await own_server_->write(bytes);
      bytes = co_await client_.read();
    } while (!bytes.empty());
    own_server_->hang_up();
    while (!has_passed_replies_) co_await passed_.wait();
  }

  Task<> pass_own_replies() {
    for (bool is_open = true; is_open;) {
      const std::string bytes = co_await own_server_->read();
      is_open = !bytes.empty();
      if (is_open) is_open = co_await pass_on(bytes);
    }
    co_await end_replies();
  }

  // Returns false if the client has gone.
  Task<bool> pass_on(std::string_view from_server) {
    if (request_.is_tunnel) co_return co_await client_.write(from_server);
    const std::string bytes = reply_.take(from_server);
    if (bytes.empty()) co_return true;
    co_return co_await client_.write(bytes);
  }

  Task<> end_replies() {
    const std::string rest = reply_.take_rest();
    if (!rest.empty()) co_await client_.write(rest);
    // A client that kept the dead connection for reuse would use up one of the sandbox's proxy connections.
    client_.hang_up();
    has_passed_replies_ = true;
    passed_.notify();
  }

  Task<> discard_input() {
    for (std::string bytes = "-"; !bytes.empty();) bytes = co_await client_.read();
  }

  Executor executor_;
  ProxyClient& client_;
  const EgressContext& context_;
  const EgressRules& rules_;
  ProxyRequest request_;
  ReplyRewriter reply_;
  Outbound server_;
  std::unique_ptr<ProxyClient> own_server_;  // Set in place of `server_` for a server in the sandbox.
  bool has_passed_replies_ = false;
  Condition passed_;
};

}  // namespace

Task<> serve_proxy_client(ProxyClient& client, const EgressContext& context) {
  const Executor executor = co_await asio::this_coro::executor;
  ProxySession session(executor, client, context);
  co_await session.run();
}

}  // namespace sandfleet
