#include "api/http/server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/ip/tcp.hpp>

#include "api/http/connection.hpp"
#include "api/http/problem.hpp"
#include "api/http/tls_front.hpp"
#include "async/into.hpp"
#include "async/sleep.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;
using Tcp = asio::ip::tcp;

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

// The protocol of a TCP socket that another process has opened.
Tcp protocol_of(const UniqueFd& socket) {
  int family = 0;
  socklen_t size = sizeof family;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
  return family == AF_INET6 ? Tcp::v6() : Tcp::v4();
}

template <typename Socket>
Socket take_over(const Executor& executor, UniqueFd socket) {
  const Tcp protocol = protocol_of(socket);
  return {executor, protocol, socket.release()};
}

// What tells one client from another. An IPv6 client has a whole /64 to choose its address from.
std::string client_address(const Tcp::socket& client) {
  boost::system::error_code ignored;
  const asio::ip::address address = client.remote_endpoint(ignored).address();
  if (address.is_v4() || address.to_v6().is_v4_mapped()) return address.to_string();
  const asio::ip::address_v6::bytes_type bytes = address.to_v6().to_bytes();
  return {bytes.begin(), bytes.begin() + 8};
}

// Sends a refusal without waiting for the request, because waiting would hold the descriptor.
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
  void serve_or_turn_away(Tcp::socket client);
  void check_connections();
  void stop_taking_requests();

  Clock& clock;
  ServerContext context;
  Tcp::acceptor acceptor;
  std::unique_ptr<TlsFront> tls;  // Null for plain HTTP.
  // One timer checks all connections every second, because a timer for each request would cost it system calls.
  std::unique_ptr<Alarm> next_check;
  std::int64_t turned_away = 0;  // Since the last check.
  bool is_accepting = false;
};

void HttpServer::State::serve_or_turn_away(Tcp::socket client) try {
  ConnectionSet& connections = context.connections;
  std::string address = client_address(client);
  if (connections.count() >= context.limits.connections && !connections.close_longest_waiting(clock.now()) &&
      !connections.close_one_of_a_flood(address)) {
    ++turned_away;
    if (!tls) turn_away(client, context.limits.connections);
    return;
  }
  client.set_option(Tcp::no_delay(true));
  const Executor executor = acceptor.get_executor();
  serve_connection(context,
                   tls ? ClientSocket(executor, {AF_UNIX, 0}, tls->unwrap(UniqueFd(client.release())).release())
                       : ClientSocket(std::move(client)),
                   std::move(address));
} catch (const std::runtime_error& error) {
  spdlog::warn("cannot accept a connection: {}", error.what());
}

Task<> HttpServer::State::accept() {
  while (acceptor.is_open()) {
    boost::system::error_code error;
    Tcp::socket socket = co_await acceptor.async_accept(into(error));
    if (!error) {
      serve_or_turn_away(std::move(socket));
    } else if (acceptor.is_open() && !context.connections.close_longest_waiting(clock.now())) {
      // The process is most likely out of descriptors, and no connection can be closed to free one.
      spdlog::warn("cannot accept a connection: {}", error.message());
      co_await sleep(clock, 250ms);
    }
  }
  is_accepting = false;
  context.task_ended.notify();
}

void HttpServer::State::check_connections() {
  const Instant now = clock.now();
  context.connections.drop_unread_replies(now, context.limits.all_bodies_bytes);
  for (HttpConnection* connection : context.connections.all()) connection->check_timers(now);
  if (const std::int64_t count = std::exchange(turned_away, 0); count > 0)
    spdlog::warn("turned {} connections away, as all {} are in use", count, context.limits.connections);
  next_check->set(now + 1s);
}

HttpServer::HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
                       const TlsSettings& tls, UniqueFd listener)
    : state_(new State{
          clock,
          {clock, limits},
          listener ? take_over<Tcp::acceptor>(executor, std::move(listener)) : listen_on(executor, address)}) {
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

int HttpServer::listener() const { return state_->acceptor.native_handle(); }

void HttpServer::serve(HttpHandler& handler, std::vector<UniqueFd> connections) {
  state_->context.handler = &handler;
  state_->is_accepting = true;
  state_->next_check = state_->clock.after({}, [this] { state_->check_connections(); });
  spawn(state_->acceptor.get_executor(), state_->accept());
  for (UniqueFd& connection : connections)
    state_->serve_or_turn_away(take_over<Tcp::socket>(state_->acceptor.get_executor(), std::move(connection)));
}

void HttpServer::cancel_requests() {
  for (HttpConnection* connection : state_->context.connections.all()) connection->cancel();
}

void HttpServer::stop_keeping_connections() { state_->context.keeps_alive = false; }

void HttpServer::State::stop_taking_requests() {
  acceptor.close();
  context.takes_requests = false;
  for (HttpConnection* connection : context.connections.all()) connection->stop_if_idle();
}

Task<> HttpServer::drain(std::function<void(UniqueFd)> pass_on) {
  state_->acceptor.close();
  // A TLS session cannot be passed on, so a client that has only just connected gets time for its request.
  if (state_->tls && state_->context.connections.count() > 0) co_await sleep(state_->clock, 250ms);
  if (!state_->tls) state_->context.take_idle_socket = std::move(pass_on);
  state_->stop_taking_requests();
  // The first wait lets the requests that have just arrived show their keys.
  do {
    co_await sleep(state_->clock, 5ms);
  } while (std::ranges::any_of(state_->context.connections.all(), &HttpConnection::has_work));
}

Task<> HttpServer::close() {
  state_->stop_taking_requests();
  for (HttpConnection* connection : state_->context.connections.all()) connection->close_if_reading_without_end();
  const auto deadline = state_->clock.after(5s, [this] {
    for (HttpConnection* connection : state_->context.connections.all()) connection->close();
  });
  while (state_->is_accepting || state_->context.connections.count() > 0) co_await state_->context.task_ended.wait();
  state_->next_check.reset();
  if (state_->tls) co_await state_->tls->finish(std::chrono::seconds(2));
}

}  // namespace sandfleet
