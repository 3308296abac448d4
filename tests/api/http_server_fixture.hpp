// A real HttpServer on loopback, with a manual clock and a handler of a few test routes. The server and its clients
// share the test's thread: the event loop runs only while a client or the test waits for something.
#pragma once

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <netinet/tcp.h>

#include <list>

#include "api/http/body_decoder.hpp"
#include "api/http/problem.hpp"
#include "api/http/server.hpp"
// Keeps the order above.
#include <boost/asio/io_context.hpp>

#include "async/condition.hpp"
#include "core/bytes.hpp"
#include "os/unique_fd.hpp"
#include "tests/support/manual_clock.hpp"
#include "tests/support/pending.hpp"

namespace sandfleet::test {

// Larger than what the kernel buffers between the server and a client that is not reading.
inline constexpr std::size_t kLargeReplyBytes = 15'000'000;

// The tenant is the X-Tenant header. The routes are:
//   /forbidden  is refused from its headers
//   /upload     takes the body in parts, decodes it, and echoes it
//   /hold       replies once the test calls `release`, or the request is cancelled
//   /endless    is like /hold, and says that it may never end
//   /stream     streams "first", holds likewise with a ping after each 10 s of silence, and ends with "last"
//   /flood      streams kLargeReplyBytes in parts, waiting for room after each
//   /large      replies with kLargeReplyBytes at once
//   /throw      throws
//   any other   echoes the query and the body
class TestHandler final : public HttpHandler {
 public:
  std::optional<HttpResponse> screen(HttpExchange& exchange) override {
    if (exchange.path() == "/forbidden") return problem({RefusalCode::forbidden, "not for you"});
    exchange.set_tenant(std::string(exchange.header("X-Tenant")));
    if (exchange.path() == "/upload") exchange.leave_body_unread();
    return std::nullopt;
  }

  Task<HttpResponse> handle(HttpExchange& exchange) override {
    ++handled;
    const std::string_view path = exchange.path();
    HttpResponse response{.content_type = "text/plain"};
    if (path == "/upload") co_return co_await echo_upload(exchange);
    if (path == "/throw") throw std::runtime_error("a fault that the test asked for");
    if (path == "/endless") exchange.mark_endless();
    if (path == "/hold" || path == "/endless") {
      response.body = co_await hold(exchange);
    } else if (path == "/stream") {
      exchange.ping_with("ping", std::chrono::seconds(10));
      exchange.stream("text/plain", "first");
      co_await hold(exchange);
      response.body = "last";
    } else if (path == "/flood") {
      co_await flood(exchange);
    } else if (path == "/large") {
      response.body.assign(kLargeReplyBytes, 'x');
    } else {
      response.body = std::string(exchange.query()) + exchange.take_body();
    }
    co_return response;
  }

  void release() {
    is_released_ = true;
    changed_.notify();
  }

  int handled = 0;
  int cancelled = 0;
  std::size_t flooded_bytes = 0;

 private:
  Task<std::string> hold(HttpExchange& exchange) {
    const std::stop_token stop = exchange.cancellation();
    const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
    while (!is_released_ && !stop.stop_requested()) co_await changed_.wait();
    if (!stop.stop_requested()) co_return "released";
    ++cancelled;
    co_return "cancelled";
  }

  Task<> flood(HttpExchange& exchange) {
    const std::string part(kLargeReplyBytes / 100, 'x');
    while (flooded_bytes < kLargeReplyBytes && !exchange.cancellation().stop_requested()) {
      exchange.stream("text/plain", part);
      flooded_bytes += part.size();
      co_await exchange.await_room();
    }
    if (exchange.cancellation().stop_requested()) ++cancelled;
  }

  Task<HttpResponse> echo_upload(HttpExchange& exchange) {
    HttpResponse response{.content_type = "text/plain"};
    try {
      BodyDecoder body(exchange);
      for (;;) {
        const std::string piece = co_await body.read();
        if (piece.empty()) break;
        response.body += piece;
      }
    } catch (const Refused& refused) {
      if (refused.code() == RefusalCode::cancelled) ++cancelled;
      response = problem(refused.refusal());
    }
    co_return response;
  }

  bool is_released_ = false;
  Condition changed_;
};

// Runs `loop` until `is_done`. The time limit only keeps a broken server from hanging the test.
inline void run_until(asio::io_context& loop, const std::function<bool()>& is_done) {
  const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!is_done()) {
    if (std::chrono::steady_clock::now() > give_up_at) throw std::runtime_error("the test waited in vain");
    loop.restart();
    loop.run_one_for(std::chrono::milliseconds(1));
  }
}

// A raw TCP client. It reads only when asked to, so a test can leave a reply unread.
class TestClient {
 public:
  TestClient(asio::io_context& loop, std::uint16_t port, const char* own_address) : loop_(loop) {
    const sockaddr_in own{.sin_family = AF_INET, .sin_addr = {::inet_addr(own_address)}};
    const sockaddr_in server{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int yes = 1;
    ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    if (::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0 ||
        ::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server) != 0) {
      throw std::system_error(errno, std::generic_category(), "connecting");
    }
  }

  void send(std::string_view bytes) {
    run_until(loop_, [&] {
      const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) throw std::system_error(errno, std::generic_category(), "sending");
      bytes.remove_prefix(std::max<ssize_t>(sent, 0));
      return bytes.empty();
    });
  }

  // Returns the bytes up to and including `end`, or all that is left if the server closes first.
  std::string read_through(std::string_view end) {
    run_until(loop_, [&] { return !receive() || received_.find(end) != std::string::npos; });
    const std::size_t found = received_.find(end);
    std::string bytes = received_.substr(0, found == std::string::npos ? found : found + end.size());
    received_.erase(0, bytes.size());
    return bytes;
  }

  std::string read_until_closed() {
    run_until(loop_, [this] { return !receive(); });
    return std::exchange(received_, {});
  }

  // Whether the connection is open, and the server has sent nothing that is still unread.
  [[nodiscard]] bool is_open_and_silent() { return receive() && received_.empty(); }

  void stop_sending() { ::shutdown(socket_.get(), SHUT_WR); }
  void close() { socket_ = {}; }

 private:
  // Takes what has arrived. Returns false if the server has closed the connection.
  bool receive() {
    for (std::array<char, 65'536> bytes;;) {
      const ssize_t size = ::recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
      if (size <= 0) return size < 0 && errno == EAGAIN;
      received_.append(bytes.data(), size);
    }
  }

  asio::io_context& loop_;
  UniqueFd socket_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string received_;
};

class HttpServerTest : public testing::Test {
 protected:
  void TearDown() override {
    clients_.clear();
    if (server_ && !closing_) begin_close();
    if (closing_) run_until(loop_, [this] { return closing_->is_done(); });
  }

  // The first client starts the server, so a test can change `limits_` before that.
  TestClient& connect(const char* own_address = "127.0.0.1") {
    if (!server_) {
      server_.emplace(loop_.get_executor(), clock_, "127.0.0.1:0", limits_).serve(handler_);
      const std::string url = server_->url();
      port_ = static_cast<std::uint16_t>(std::stoi(url.substr(url.rfind(':') + 1)));
    }
    return clients_.emplace_back(loop_, port_, own_address);
  }

  // Connects, sends `request`, and waits until the handler has begun on it.
  TestClient& begin_request(std::string_view request) {
    TestClient& client = connect();
    const int before = handler_.handled;
    client.send(request);
    run_until(loop_, [&] { return handler_.handled > before; });
    return client;
  }

  // Makes a round trip on a new connection. What either side sent before has then arrived and been acted on.
  void catch_up() {
    TestClient& client = connect();
    client.send("GET / HTTP/1.0\r\n\r\n");
    ASSERT_THAT(client.read_until_closed(), testing::StartsWith("HTTP/1.1 200 OK"));
  }

  void advance(Duration time) {
    catch_up();
    clock_.advance(time);
    catch_up();
  }

  void begin_close() { closing_.emplace(loop_.get_executor(), completion_of(server_->close())); }

  // Takes a copy of the listening socket, as the worker does, and begins a drain.
  void begin_drain() {
    listener_.reset(::dup(server_->listener()));
    std::function<void(UniqueFd)> pass_on = [this](UniqueFd idle) { passed_on_.push_back(std::move(idle)); };
    draining_.emplace(loop_.get_executor(), completion_of(server_->drain(std::move(pass_on))));
    clock_.advance({});
  }

  [[nodiscard]] bool has_drained() {
    clock_.advance(std::chrono::milliseconds(100));
    return draining_->is_done();
  }

  // Closes the drained server, and gives its sockets to a new one.
  void start_next_server() {
    begin_close();
    run_until(loop_, [this] { return closing_->is_done(); });
    closing_.reset();
    server_.emplace(loop_.get_executor(), clock_, "127.0.0.1:0", limits_, TlsSettings(), std::move(listener_));
    server_->serve(handler_, std::exchange(passed_on_, {}));
  }

  asio::io_context loop_;
  ManualClock clock_{[this] {
    loop_.restart();
    loop_.poll();
  }};
  TestHandler handler_;
  HttpLimits limits_{.body_bytes = kMiB, .all_bodies_bytes = 64 * kMiB, .connections = 100};
  std::optional<HttpServer> server_;
  std::optional<Pending<bool>> closing_;
  std::vector<UniqueFd> passed_on_;

 private:
  UniqueFd listener_;
  std::optional<Pending<bool>> draining_;
  std::uint16_t port_ = 0;
  std::list<TestClient> clients_;
};

}  // namespace sandfleet::test
