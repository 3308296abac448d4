#include "net/direct_egress.hpp"

#include <netinet/tcp.h>

#include <boost/asio/this_coro.hpp>

#include "async/into.hpp"
#include "net/credential_proxy.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;
using Socket = asio::ip::tcp::socket;

constexpr int kDnsPort = 53;
constexpr std::uint32_t kLastPort = 65'535;
constexpr int kProbeAfterSeconds = 30;

// A port of the loopback that the rules do not give to the host is the sandbox's own, and is merely closed.
bool is_own_loopback(const EgressRules& rules, const std::string& host, int port) {
  error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  return !error && address.is_loopback() && !rules.allows_address(parse_address(host).value(), port);
}

// Relays an open connection. Each direction ends on its own, and a failure at one end resets the other.
class Relay {
 public:
  Relay(DirectClient& client, Outbound& server) : client_(client), server_(server) {}

  Task<> run() {
    reset_at_close(true);
    spawn(server_.socket().get_executor(), pass_replies());
    co_await pass_requests();
    server_.close();
    while (!has_passed_replies_) co_await passed_.wait();
  }

 private:
  Task<> pass_requests() {
    for (;;) {
      const std::optional<std::string> bytes = co_await client_.receive();
      if (!bytes) co_return;
      // After a failed write the client's bytes are dropped, so that the server's last reply still reaches it.
      if (has_write_failed_) continue;
      if (bytes->empty()) {
        reset_at_close(false);
        co_await server_.end_output();
        continue;
      }
      const bool is_written = co_await server_.stream().write(*bytes);
      has_write_failed_ = !is_written;
      if (has_write_failed_ && has_passed_replies_) client_.reset();
    }
  }

  Task<> pass_replies() {
    std::optional<std::string_view> bytes = co_await server_.stream().read();
    while (bytes && !bytes->empty()) {
      const bool is_client_there = co_await client_.write(*bytes);
      if (!is_client_there) server_.close();
      bytes = co_await server_.stream().read();
    }
    bool has_failed = !bytes || has_write_failed_;
    if (!has_failed) {
      client_.half_close();
      has_failed = co_await await_close();
    }
    if (has_failed || has_write_failed_) client_.reset();
    has_passed_replies_ = true;
    passed_.notify();
  }

  // Waits on a server that has ended its output, and returns whether the connection then failed. Only a probe shows
  // that such a server has gone, and a client that kept the dead connection would use up one of the sandbox's.
  Task<bool> await_close() {
    const int fd = server_.socket().native_handle();
    for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
      ::setsockopt(fd, IPPROTO_TCP, option, &kProbeAfterSeconds, sizeof kProbeAfterSeconds);
    }
    error_code error;
    server_.socket().set_option(Socket::keep_alive(true), error);
    co_await server_.socket().async_wait(Socket::wait_error, into(error));
    int failure = 0;
    socklen_t size = sizeof failure;
    ::getsockopt(server_.socket().native_handle(), SOL_SOCKET, SO_ERROR, &failure, &size);
    co_return failure != 0;
  }

  // A server must not take a request that was cut short for a whole one. So until the client has ended its output, any
  // close is a reset, also that at the end of the sandbox or of the daemon.
  void reset_at_close(bool resets) {
    error_code ignored;
    server_.socket().set_option(Socket::linger(resets, 0), ignored);
  }

  DirectClient& client_;
  Outbound& server_;
  bool has_write_failed_ = false;
  bool has_passed_replies_ = false;
  Condition passed_;
};

class DirectStream final : public ByteStream {
 public:
  explicit DirectStream(DirectClient& client) : client_(client) {}

  Task<std::optional<std::string_view>> read() override {
    last_read_ = co_await client_.receive();
    co_return last_read_;
  }
  Task<bool> write(std::string_view bytes) override { return client_.write(bytes); }
  void close() override { client_.reset(); }

 private:
  DirectClient& client_;
  std::optional<std::string> last_read_;
};

Task<> relay_with_credential(DirectClient& client, Outbound& server, const EgressContext& context) {
  DirectStream program(client);
  const bool has_ended_well = co_await serve_with_credential(program, server, context);
  server.close();
  if (has_ended_well) {
    client.half_close();
  } else {
    client.reset();
  }
  // Dropping the stream now would lose what the guest has yet to hand to the program.
  for (std::optional<std::string> rest(""); rest;) rest = co_await client.receive();
}

}  // namespace

Task<Verdict> judge_name(std::string name, const EgressContext& context) {
  const std::optional<std::string> host = normal_host(name);
  if (!host || !context.rules.allows_name(*host)) {
    context.on_denial({host.value_or("(not a host's name)"), kDnsPort, kNotInNetwork});
    co_return Verdict::no;
  }
  if (!context.filter.allows_name(*host)) {
    context.on_denial({*host, kDnsPort, kNotInOwnNetwork});
    co_return Verdict::no;
  }
  const LookupResult found = co_await resolve(context, *host);
  if (!found.addresses.empty()) co_return Verdict::yes;
  co_return found.may_succeed_later ? Verdict::unknown : Verdict::no;
}

Task<> serve_direct_client(DirectClient& client, std::string host, std::uint32_t port, const EgressContext& context) {
  const Executor executor = co_await asio::this_coro::executor;
  Outbound server(executor, context);
  const std::optional<std::string> normal = normal_host(host);
  bool is_open = false;
  if (normal && port > 0 && port <= kLastPort && !is_own_loopback(context.rules, *normal, static_cast<int>(port))) {
    const std::optional<Outbound::Failure> failure = co_await server.open(*normal, static_cast<int>(port));
    is_open = !failure;
  }
  client.answer(is_open ? Verdict::yes : Verdict::no);
  if (!is_open) co_return;
  if (context.find_credential(server.host(), server.port()))
    co_return co_await relay_with_credential(client, server, context);
  Relay relay(client, server);
  co_await relay.run();
}

}  // namespace sandfleet
