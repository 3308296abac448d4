#include "api/http/server.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <map>

#include "api/common/problem.hpp"
#include "api/http/connection.hpp"
#include "api/http/tls_front.hpp"
#include "async/into.hpp"
#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Tcp = asio::ip::tcp;
using Socket = asio::generic::stream_protocol::socket;

// A connection that has waited for less may be about to send its request, or to read its reply.
constexpr Duration kLeastPatience = 1s;

Tcp::acceptor listen_on(const Executor& executor, const std::string& address) {
  const auto colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  if (host.empty() || port.empty() || port.size() > 5 || port.find_first_not_of("0123456789") != std::string::npos ||
      std::stoi(port) > 65535) {
    throw std::runtime_error(fmt::format("cannot listen on \"{}\": give HOST:PORT, such as 127.0.0.1:7411", address));
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  try {
    return {executor, Tcp::resolver(executor).resolve(host, port, Tcp::resolver::passive).begin()->endpoint()};
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}: {}", address, error.code().message()));
  }
}

// What tells one client from another. An IPv6 client has a whole /64 to choose its address from.
std::string client_address(const Tcp::socket& client) {
  boost::system::error_code ignored;
  const asio::ip::address address = client.remote_endpoint(ignored).address();
  if (address.is_v4() || address.to_v6().is_v4_mapped()) return address.to_string();
  const asio::ip::address_v6::bytes_type bytes = address.to_v6().to_bytes();
  return {bytes.begin(), bytes.begin() + 8};
}

// Without waiting for the request, as that would hold the descriptor.
void turn_away(Tcp::socket& client, std::int64_t most) {
  const HttpResponse refusal = problem(
      {RefusalCode::limit_reached, fmt::format("all {} connections are in use (server.max_connections)", most), 1});
  const std::string reply = fmt::format(
      "HTTP/1.1 429 Too Many Requests\r\nContent-Type: {}\r\nContent-Length: {}\r\nRetry-After: 1\r\n"
      "Connection: close\r\n\r\n{}",
      refusal.content_type, refusal.body.size(), refusal.body);
  ::send(client.native_handle(), reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

struct HttpServer::State {
  Task<> accept();
  void welcome(Tcp::socket client);
  bool close_longest_waiting();
  bool close_one_of_a_flood(const std::string& newcomer);
  void drop_unread_replies(Instant now);
  void tend_connections();

  // A copy, as closing one moves it.
  [[nodiscard]] std::vector<HttpConnection*> all() const {
    std::vector<HttpConnection*> both(connections.waiting.begin(), connections.waiting.end());
    both.insert(both.end(), connections.others.begin(), connections.others.end());
    return both;
  }

  Clock& clock;
  HttpConnections connections;
  Tcp::acceptor acceptor;
  std::unique_ptr<TlsFront> tls;
  std::unique_ptr<Alarm> sweep;  // One timer for all, as a timer for each request would cost it system calls.
  std::int64_t turned_away = 0;  // Since the last sweep.
  bool is_accepting = false;
};

bool HttpServer::State::close_longest_waiting() {
  if (connections.waiting.empty() || clock.now() - connections.waiting.front()->waiting_since() < kLeastPatience)
    return false;
  connections.waiting.front()->close();
  return true;
}

// A flood can open connections so fast that none has waited long. They give way to a client that has far fewer.
bool HttpServer::State::close_one_of_a_flood(const std::string& newcomer) {
  const auto count_of = [this](const std::string& address) {
    const auto found = connections.count_by_address.find(address);
    return found == connections.count_by_address.end() ? 0 : found->second;
  };
  const std::int64_t far_more = 2 * (count_of(newcomer) + 1);
  int left_to_search = 64;  // A flood makes up most of the list.
  for (HttpConnection* connection : connections.waiting) {
    if (--left_to_search < 0) break;
    if (!connection->tenant().empty() || count_of(connection->address()) <= far_more) continue;
    connection->close();
    return true;
  }
  return false;
}

void HttpServer::State::welcome(Tcp::socket client) try {
  std::string address = client_address(client);
  if (connections.count() >= connections.limits.connections && !close_longest_waiting() &&
      !close_one_of_a_flood(address)) {
    ++turned_away;
    if (!tls) turn_away(client, connections.limits.connections);
    return;
  }
  client.set_option(Tcp::no_delay(true));
  const Executor executor = acceptor.get_executor();
  serve_connection(connections,
                   tls ? Socket(executor, {AF_UNIX, 0}, tls->unwrap(UniqueFd(client.release())).release())
                       : Socket(std::move(client)),
                   std::move(address));
} catch (const std::runtime_error& error) {
  spdlog::warn("cannot accept a connection: {}", error.what());
}

Task<> HttpServer::State::accept() {
  while (acceptor.is_open()) {
    boost::system::error_code error;
    Tcp::socket socket = co_await acceptor.async_accept(into(error));
    if (!error) {
      welcome(std::move(socket));
    } else if (acceptor.is_open() && !close_longest_waiting()) {  // Out of descriptors, most likely.
      spdlog::warn("cannot accept a connection: {}", error.message());
      co_await sleep(clock, 250ms);
    }
  }
  is_accepting = false;
  connections.changed.notify();
}

// The oldest go first, but a tenant that has no more than an equal part of the limit loses none.
void HttpServer::State::drop_unread_replies(Instant now) {
  std::int64_t excess = -connections.limits.all_bodies_bytes;
  std::map<std::string, std::int64_t> unread;
  std::vector<HttpConnection*> stalled;
  for (HttpConnection* connection : all()) {
    if (connection->unsent_bytes() == 0) continue;
    excess += connection->unsent_bytes();
    unread[connection->tenant()] += connection->unsent_bytes();
    if (now - connection->writing_since() >= kLeastPatience) stalled.push_back(connection);
  }
  if (excess <= 0) return;
  std::ranges::sort(stalled, {}, &HttpConnection::writing_since);
  for (HttpConnection* connection : stalled) {
    std::int64_t& of_tenant = unread.at(connection->tenant());
    if (excess <= 0 || of_tenant <= connections.limits.all_bodies_bytes / std::ssize(unread)) continue;
    of_tenant -= connection->unsent_bytes();
    excess -= connection->unsent_bytes();
    connection->close();
  }
}

void HttpServer::State::tend_connections() {
  const Instant now = clock.now();
  drop_unread_replies(now);
  for (HttpConnection* connection : all()) connection->tend(now);
  if (const std::int64_t count = std::exchange(turned_away, 0); count > 0)
    spdlog::warn("turned {} connections away, as all {} are in use", count, connections.limits.connections);
  sweep->set(now + 1s);
}

HttpServer::HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
                       const TlsSettings& tls)
    : state_(new State{clock, {clock, limits}, listen_on(executor, address)}) {
  if (!tls.certificate.empty()) state_->tls = std::make_unique<TlsFront>(executor, clock, tls);
}

void HttpServer::read_certificate_again() {
  if (state_->tls) state_->tls->read_files_again();
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const Tcp::endpoint local = state_->acceptor.local_endpoint();
  const std::string host = local.address().to_string();
  return fmt::format("{}://{}:{}", state_->tls ? "https" : "http", local.address().is_v6() ? "[" + host + "]" : host,
                     local.port());
}

void HttpServer::serve(HttpHandler& handler) {
  state_->connections.handler = &handler;
  state_->is_accepting = true;
  state_->sweep = state_->clock.after({}, [this] { state_->tend_connections(); });
  spawn(state_->acceptor.get_executor(), state_->accept());
}

void HttpServer::cancel_requests() {
  for (HttpConnection* connection : state_->all()) connection->cancel();
}

void HttpServer::stop_keeping_connections() { state_->connections.keeps_alive = false; }

Task<> HttpServer::close() {
  state_->acceptor.close();
  state_->connections.takes_requests = false;
  for (HttpConnection* connection : state_->all()) {
    if (connection->is_idle()) connection->close();
  }
  const auto deadline = state_->clock.after(5s, [this] {
    for (HttpConnection* connection : state_->all()) connection->close();
  });
  while (state_->is_accepting || state_->connections.count() > 0) co_await state_->connections.changed.wait();
  state_->sweep.reset();
  if (state_->tls) co_await state_->tls->finish(std::chrono::seconds(2));
}

}  // namespace sandfleet
