#include "net/egress_proxy.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/write.hpp>

#include "async/condition.hpp"
#include "async/into.hpp"
#include "async/thread_pool.hpp"
#include "net/proxy_request.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::chrono::seconds kConnectTime{5};
constexpr std::size_t kMostAddressesTried = 4;
constexpr int kMostLookups = 2;
constexpr std::size_t kChunkBytes = std::size_t{32} * 1024;

IpAddress address_of(const Tcp::endpoint& endpoint) {
  const asio::ip::address address = endpoint.address();
  return (address.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, address.to_v4()) : address.to_v6())
      .to_bytes();
}

// Whether one of the host's interfaces has this address. If the interfaces cannot be listed, the safe answer is yes.
bool is_own(const IpAddress& address) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, ::freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr == nullptr ? AF_UNSPEC : each->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    Tcp::endpoint own;
    std::memcpy(own.data(), each->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    if (address_of(own) == address) return true;
  }
  return false;
}

// The loopback addresses that `host` stands for inside a sandbox. Empty if `host` is not a loopback name or address.
std::vector<std::string> loopback_addresses_of(const std::string& host) {
  if (host == "localhost") return {"127.0.0.1", "::1"};
  error_code error;
  const asio::ip::address address = asio::ip::make_address(host, error);
  if (error || !(address.is_loopback() || host == "0.0.0.0")) return {};
  return {address.to_string()};
}

// Asio's own resolver has one thread, on which one slow name would hold up every sandbox.
ThreadPool& resolvers() {
  static ThreadPool threads(16);
  return threads;
}

// A lookup cannot be cancelled, so it owns what it needs and may outlast its sandbox.
struct Lookup {
  std::string host;
  int port = 0;
  std::optional<std::vector<Tcp::endpoint>> found;
};

Task<> look_up(std::shared_ptr<Lookup> lookup, std::shared_ptr<Lookups> lookups, std::stop_token stop) {
  std::vector<Tcp::endpoint> endpoints;
  std::function<void()> ask = [&] {
    if (stop.stop_requested()) return;
    error_code error;
    Tcp::resolver resolver{asio::system_executor()};
    for (const auto& each :
         resolver.resolve(lookup->host, std::to_string(lookup->port), Tcp::resolver::numeric_service, error)) {
      endpoints.push_back(each.endpoint());
    }
  };
  co_await resolvers().run(std::move(ask));
  lookup->found = std::move(endpoints);
  --lookups->under_way;
  lookups->ended.notify();
}

// Serves one proxy client: reads its request, checks the rules, connects, and relays bytes both ways.
class ProxySession {
 public:
  ProxySession(const Executor& executor, ProxyClient& client, const EgressRules& rules,
               std::shared_ptr<Lookups> lookups, std::function<void(Denial)> on_denial, std::stop_token stop)
      : client_(client),
        rules_(rules),
        lookups_(std::move(lookups)),
        on_denial_(std::move(on_denial)),
        stop_(std::move(stop)),
        server_(std::make_shared<Tcp::socket>(executor)) {}

  Task<> run() {
    const std::stop_callback on_stop(stop_, [this] {
      close(*server_);
      lookups_->ended.notify();
    });
    const std::string refusal = co_await open();
    if (own_server_) co_return co_await relay_inside();
    if (refusal.empty()) co_return co_await relay();
    co_await client_.write(refusal);
    client_.end_output();
    co_await discard_input();
  }

 private:
  static void close(Tcp::socket& socket) {
    error_code ignored;
    socket.close(ignored);
  }

  static std::string reply(std::string_view status, std::string_view text, std::string_view more_head = {}) {
    return fmt::format(
        "HTTP/1.1 {}\r\n{}Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}\n", status,
        more_head, text.size() + 1, text);
  }

  std::string deny(std::string why) {
    const std::string text = fmt::format("sandfleet denied {}:{}: {}", request_.host, request_.port, why);
    on_denial_({request_.host, request_.port, std::move(why)});
    return reply("403 Denied by the sandbox's network rules", text, "X-Sandfleet-Denied: 1\r\n");
  }

  // Connects to the server that the client asks for. Returns an error reply for the client, or an empty string.
  Task<std::string> open() {
    try {
      co_await read_request();
    } catch (const std::invalid_argument& error) {
      co_return reply("400 Bad Request", error.what());
    }
    co_await connect_inside();
    if (own_server_) co_return std::string();
    if (!rules_.allows_host(request_.host, request_.port)) co_return deny("it is not in the template's network");

    std::vector<Tcp::endpoint> endpoints = co_await resolve();
    if (endpoints.empty()) co_return reply("502 Bad Gateway", "there is no address for " + request_.host);
    std::erase_if(endpoints, [this](const Tcp::endpoint& each) {
      const IpAddress address = address_of(each);
      return !rules_.allows_address(address, each.port(), is_public(address) && is_own(address));
    });
    if (endpoints.empty())
      co_return deny(
          "its address is not public or is the host's own, and the template's network does not name that address");
    endpoints.resize(std::min(endpoints.size(), kMostAddressesTried));

    error_code error = asio::error::operation_aborted;
    for (std::size_t next = 0; error && next < endpoints.size() && !stop_.stop_requested(); ++next) {
      error = co_await connect(endpoints[next]);
    }
    if (error)
      co_return reply("502 Bad Gateway",
                      fmt::format("cannot connect to {}:{}: {}", request_.host, request_.port, error.message()));
    co_return std::string();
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

  Task<std::vector<Tcp::endpoint>> resolve() {
    std::vector<Tcp::endpoint> endpoints;
    error_code error;
    const asio::ip::address literal = asio::ip::make_address(request_.host, error);
    if (!error) {
      endpoints.emplace_back(literal, request_.port);
      co_return endpoints;
    }
    while (lookups_->under_way >= kMostLookups && !stop_.stop_requested()) co_await lookups_->ended.wait();
    ++lookups_->under_way;
    const auto lookup = std::make_shared<Lookup>(Lookup{request_.host, request_.port});
    spawn(server_->get_executor(), look_up(lookup, lookups_, stop_));
    while (!lookup->found && !stop_.stop_requested()) co_await lookups_->ended.wait();
    co_return lookup->found.value_or(endpoints);
  }

  Task<error_code> connect(Tcp::endpoint endpoint) {
    server_ = std::make_shared<Tcp::socket>(server_->get_executor());
    asio::steady_timer deadline(server_->get_executor(), kConnectTime);
    deadline.async_wait([socket = server_](const error_code& cancelled) {
      if (!cancelled) close(*socket);
    });
    error_code error;
    co_await server_->async_connect(endpoint, into(error));
    if (!error) server_->set_option(Tcp::no_delay(true), error);
    co_return error == asio::error::operation_aborted ? error_code(asio::error::timed_out) : error;
  }

  Task<> relay() {
    if (request_.is_tunnel) co_await client_.write("HTTP/1.1 200 OK\r\n\r\n");
    spawn(server_->get_executor(), pass_replies());
    error_code error;
    std::string bytes = std::move(request_.for_server);
    do {
      // After a failed write the proxy goes on reading from the client, so that the server's reply still reaches it.
      if (!error) co_await asio::async_write(*server_, asio::buffer(bytes), into(error));
      bytes = co_await client_.read();
    } while (!bytes.empty());
    close(*server_);
    while (!has_passed_replies_) co_await passed_.wait();
  }

  Task<> pass_replies() {
    std::string chunk(kChunkBytes, '\0');
    error_code error;
    for (bool is_open = true; is_open;) {
      const std::size_t size = co_await server_->async_read_some(asio::buffer(chunk), into(error));
      is_open = !error;
      if (is_open) is_open = co_await client_.write(std::string_view(chunk).substr(0, size));
    }
    // A client that kept the dead connection for reuse would use up one of the sandbox's proxy connections.
    client_.hang_up();
    has_passed_replies_ = true;
    passed_.notify();
  }

  Task<> relay_inside() {
    if (request_.is_tunnel) co_await client_.write("HTTP/1.1 200 OK\r\n\r\n");
    spawn(server_->get_executor(), pass_own_replies());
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
      if (is_open) is_open = co_await client_.write(bytes);
    }
    client_.hang_up();
    has_passed_replies_ = true;
    passed_.notify();
  }

  Task<> discard_input() {
    for (std::string bytes = "-"; !bytes.empty();) bytes = co_await client_.read();
  }

  ProxyClient& client_;
  const EgressRules& rules_;
  std::shared_ptr<Lookups> lookups_;
  std::function<void(Denial)> on_denial_;
  std::stop_token stop_;
  ProxyRequest request_;
  std::shared_ptr<Tcp::socket> server_;
  std::unique_ptr<ProxyClient> own_server_;  // Set in place of `server_` for a server in the sandbox.
  bool has_passed_replies_ = false;
  Condition passed_;
};

}  // namespace

Task<> serve_proxy_client(ProxyClient& client, const EgressRules& rules, std::shared_ptr<Lookups> lookups,
                          std::function<void(Denial)> on_denial, std::stop_token stop) {
  const Executor executor = co_await asio::this_coro::executor;
  ProxySession session(executor, client, rules, std::move(lookups), std::move(on_denial), std::move(stop));
  co_await session.run();
}

}  // namespace sandfleet
