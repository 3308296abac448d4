#include "net/outbound.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <sys/resource.h>

#include <atomic>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/write.hpp>
#include <set>

#include "async/into.hpp"
#include "async/thread_pool.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::chrono::seconds kConnectTime{5};
constexpr std::chrono::seconds kTunnelTime{10};  // For the proxy's handshake, and its own connection to the server.
constexpr std::size_t kReadBytes = std::size_t{32} * 1024;
constexpr std::size_t kMostAddressesTried = 4;
constexpr int kMostLookups = 2;

IpAddress address_of(const Tcp::endpoint& endpoint) {
  const asio::ip::address address = endpoint.address();
  return (address.is_v4() ? asio::ip::make_address_v6(asio::ip::v4_mapped, address.to_v4()) : address.to_v6())
      .to_bytes();
}

// The addresses of the host's interfaces, or nothing if they cannot be listed.
std::optional<std::set<IpAddress>> own_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, ::freeifaddrs);
  std::set<IpAddress> addresses;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const int family = each->ifa_addr == nullptr ? AF_UNSPEC : each->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    Tcp::endpoint own;
    std::memcpy(own.data(), each->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    addresses.insert(address_of(own));
  }
  return addresses;
}

// Of all sandboxes together. They may take most of the descriptors that daemon/settings.cpp keeps from clients, but
// must leave some for starts and the ledger.
std::atomic<std::int64_t> open_connections = 0;

std::int64_t most_open_connections() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<std::int64_t>(limit.rlim_cur / 10);
}

// Asio's own resolver has one thread, on which one slow name would hold up every sandbox.
ThreadPool& resolvers() {
  static ThreadPool threads(16);
  return threads;
}

// A lookup cannot be cancelled, so it owns what it needs and may outlast its sandbox.
struct Lookup {
  std::string host;
  std::optional<LookupResult> result;
};

Task<> look_up(std::shared_ptr<Lookup> lookup, std::shared_ptr<Lookups> lookups, std::stop_token stop) {
  LookupResult result;
  std::function<void()> ask = [&] {
    if (stop.stop_requested()) return;
    error_code error;
    Tcp::resolver resolver{asio::system_executor()};
    for (const auto& each : resolver.resolve(lookup->host, "0", Tcp::resolver::numeric_service, error)) {
      result.addresses.push_back(each.endpoint().address());
    }
    result.may_succeed_later = error == asio::error::host_not_found_try_again;
  };
  co_await resolvers().run(std::move(ask));
  lookup->result = std::move(result);
  --lookups->under_way;
  lookups->ended.notify();
}

void close_socket(Tcp::socket& socket) {
  error_code ignored;
  socket.close(ignored);
}

// Closes `socket` after `time`, unless the returned timer is destroyed first.
asio::steady_timer close_after(std::chrono::seconds time, const std::shared_ptr<Tcp::socket>& socket) {
  asio::steady_timer deadline(socket->get_executor(), time);
  deadline.async_wait([socket](const error_code& cancelled) {
    if (!cancelled) close_socket(*socket);
  });
  return deadline;
}

}  // namespace

Task<LookupResult> resolve(const EgressContext& context, std::string host) {
  LookupResult result;
  error_code error;
  const asio::ip::address literal = asio::ip::make_address(host, error);
  if (!error) {
    result.addresses.push_back(literal);
    co_return result;
  }
  const Executor executor = co_await asio::this_coro::executor;
  Lookups& lookups = *context.lookups;
  const std::stop_callback on_stop(context.stop, [&lookups] { lookups.ended.notify(); });
  while (lookups.under_way >= kMostLookups && !context.stop.stop_requested()) co_await lookups.ended.wait();
  ++lookups.under_way;
  const auto lookup = std::make_shared<Lookup>(Lookup{.host = std::move(host)});
  spawn(executor, look_up(lookup, context.lookups, context.stop));
  while (!lookup->result && !context.stop.stop_requested()) co_await lookups.ended.wait();
  co_return lookup->result.value_or(result);
}

Outbound::Outbound(const Executor& executor, const EgressContext& context)
    : context_(context), socket_(std::make_shared<Tcp::socket>(executor)), on_stop_(context.stop, [this] { close(); }) {
  context_.connections.insert(this);
}

Outbound::~Outbound() {
  context_.connections.erase(this);
  open_connections -= is_counted_ ? 1 : 0;
}

Task<std::optional<std::string_view>> Outbound::SocketStream::read() {
  buffer_.resize(kReadBytes);
  error_code error;
  const std::size_t size = co_await owner_.socket().async_read_some(asio::buffer(buffer_), into(error));
  if (error && error != asio::error::eof) co_return std::nullopt;
  co_return std::string_view(buffer_).substr(0, size);
}

Task<bool> Outbound::SocketStream::write(std::string_view bytes) {
  error_code error;
  co_await asio::async_write(owner_.socket(), asio::buffer(bytes), into(error));
  co_return !error;
}

ByteStream& Outbound::stream() {
  if (tunnel_) return *tunnel_;
  return plain_;
}

Task<> Outbound::end_output() {
  TlsStream* const tls = tunnel_ ? tunnel_->tls() : nullptr;
  if (tls != nullptr) co_return co_await tls->shut_down();
  error_code ignored;
  socket_->shutdown(Tcp::socket::shutdown_send, ignored);
}

bool Outbound::is_outdated() const {
  return proxy_ != context_.proxy || !context_.filter.allows(host_, address_of(endpoint_), port());
}

void Outbound::close_if_outdated() {
  if (is_outdated()) close();
}

void Outbound::close() { close_socket(*socket_); }

Outbound::Failure Outbound::deny(const std::string& host, int port, const char* why) const {
  context_.on_denial({host, port, why});
  return {.is_denial = true, .text = fmt::format("sandfleet denied {}:{}: {}", host, port, why)};
}

// Looks `host` up, and returns those of its addresses that the template allows.
Task<tl::expected<Outbound::Endpoints, Outbound::Failure>> Outbound::find_within_template(std::string host,
                                                                                          int port) const {
  const LookupResult found = co_await resolve(context_, host);
  if (found.addresses.empty()) co_return tl::make_unexpected(Failure{.text = "there is no address for " + host});
  const std::optional<std::set<IpAddress>> own = own_addresses();
  if (!own) co_return tl::make_unexpected(Failure{.text = "the daemon cannot list its host's addresses"});
  Endpoints endpoints;
  for (const asio::ip::address& each : found.addresses) {
    const Tcp::endpoint endpoint(each, static_cast<std::uint16_t>(port));
    const IpAddress address = address_of(endpoint);
    if (context_.rules.allows_address(address, port, own->contains(address))) endpoints.push_back(endpoint);
  }
  if (!endpoints.empty()) co_return endpoints;
  co_return tl::make_unexpected(
      deny(host, port,
           "its address is not public or is the host's own, and the template's network does not name that address"));
}

Task<std::optional<Outbound::Failure>> Outbound::open(std::string host, int port) {
  if (!context_.rules.allows_host(host, port)) co_return deny(host, port, kNotInNetwork);
  if (!parse_address(host) && !context_.filter.allows_name(host)) co_return deny(host, port, kNotInOwnNetwork);
  host_ = host;
  tl::expected<Endpoints, Failure> found = co_await find_within_template(host, port);
  if (!found) co_return found.error();
  Endpoints& servers = *found;
  std::erase_if(servers,
                [&](const Tcp::endpoint& each) { return !context_.filter.allows(host, address_of(each), port); });
  if (servers.empty()) co_return deny(host, port, kNotInOwnNetwork);
  servers.resize(std::min(servers.size(), kMostAddressesTried));
  if (open_connections >= most_open_connections())
    co_return Failure{.text = "the daemon has too many connections for sandboxes: raise its limit on open files"};
  if (!std::exchange(is_counted_, true)) ++open_connections;

  close();
  tunnel_.reset();
  proxy_ = context_.proxy;
  Task<std::string> connecting =
      proxy_ ? connect_through_proxy(std::move(servers)) : connect_directly(std::move(servers));
  const std::string why = co_await std::move(connecting);
  if (!why.empty()) co_return Failure{.text = fmt::format("cannot connect to {}:{}: {}", host, port, why)};
  co_return std::nullopt;
}

Task<std::string> Outbound::connect_directly(Endpoints servers) {
  error_code error;
  for (const Tcp::endpoint& server : servers) {
    endpoint_ = server;
    error = co_await connect(server);
    if (!error) co_return std::string();
  }
  co_return error.message();
}

// The proxy answers to the template's rules alone, as the sandbox's own lists are of the servers behind it.
Task<std::string> Outbound::connect_through_proxy(Endpoints servers) {
  tl::expected<Endpoints, Failure> proxies =
      co_await find_within_template(proxy_->settings.host, proxy_->settings.port);
  if (!proxies) co_return "the proxy has no address that the template's network allows";
  proxies->resize(std::min(proxies->size(), kMostAddressesTried));
  // The proxy is told the address that was checked, unless the sandbox's owner has allowed the name as such.
  const bool is_by_name = context_.filter.allows_by_name(host_, servers.front().port());
  std::string why;
  for (const Tcp::endpoint& server : servers) {
    endpoint_ = server;
    std::string target = is_by_name ? host_ : server.address().to_string();
    const std::optional<SocksTunnel::Failure> failure = co_await open_tunnel(*proxies, std::move(target));
    if (!failure) co_return std::string();
    close();
    why = failure->text;
    if (is_by_name || !failure->is_of_address) break;
  }
  co_return why;
}

Task<std::optional<SocksTunnel::Failure>> Outbound::open_tunnel(const Endpoints& proxies, std::string target) {
  error_code error;
  for (const Tcp::endpoint& proxy : proxies) {
    error = co_await connect(proxy);
    if (!error) break;
  }
  if (error) co_return SocksTunnel::Failure{.text = "the proxy cannot be reached: " + error.message()};
  const asio::steady_timer deadline = close_after(kTunnelTime, socket_);
  co_return co_await tunnel_.emplace(plain_).open(proxy_->settings, proxy_->trust, std::move(target), port());
}

Task<error_code> Outbound::connect(Tcp::endpoint endpoint) {
  // The settings may have changed during a lookup or an earlier attempt. From here on, a change closes the socket.
  if (is_outdated() || context_.stop.stop_requested()) co_return asio::error::operation_aborted;
  socket_ = std::make_shared<Tcp::socket>(socket_->get_executor());
  const asio::steady_timer deadline = close_after(kConnectTime, socket_);
  error_code error;
  co_await socket_->async_connect(endpoint, into(error));
  if (!error) socket_->set_option(Tcp::no_delay(true), error);
  co_return error == asio::error::operation_aborted ? error_code(asio::error::timed_out) : error;
}

}  // namespace sandfleet
