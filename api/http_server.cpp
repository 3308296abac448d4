#include "api/http_server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/ip/tcp.hpp>

#include "api/http_connection.hpp"
#include "api/problem.hpp"
#include "api/tls_front.hpp"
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

void HttpServer::State::welcome(Tcp::socket client) try {
  if (connections.count() >= connections.limits.connections && !close_longest_waiting()) {
    ++turned_away;
    if (!tls) turn_away(client, connections.limits.connections);
    return;
  }
  client.set_option(Tcp::no_delay(true));
  const Executor executor = acceptor.get_executor();
  serve_connection(connections, tls ? Socket(executor, {AF_UNIX, 0}, tls->unwrap(UniqueFd(client.release())).release())
                                    : Socket(std::move(client)));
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

void HttpServer::State::tend_connections() {
  const Instant now = clock.now();
  std::int64_t excess = -connections.limits.all_bodies_bytes;
  for (const HttpConnection* connection : connections.waiting) excess += connection->unsent_bytes();
  for (auto next = connections.waiting.begin(); excess > 0 && next != connections.waiting.end();) {
    HttpConnection& connection = **next++;
    if (connection.unsent_bytes() == 0 || now - connection.waiting_since() < kLeastPatience) continue;
    excess -= connection.unsent_bytes();
    connection.close();
  }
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
