#include "api/http_server.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <unordered_set>

#include "api/http_body.hpp"
#include "api/problem.hpp"
#include "api/tls_front.hpp"
#include "async/sleep.hpp"
#include "core/bytes.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;
using Socket = asio::generic::stream_protocol::socket;

constexpr Duration kIdleTime = std::chrono::seconds(120);
constexpr Duration kTransferTime = std::chrono::seconds(60);
constexpr Duration kStallTime = std::chrono::minutes(10);
constexpr Duration kPartingTime = std::chrono::seconds(5);
constexpr std::uint32_t kMaxHeaderBytes = 16 * kKiB;
constexpr std::int64_t kSmallBodyBytes = 64 * kKiB;
constexpr std::size_t kLongestReason = 200;
constexpr std::size_t kRoomyQueueBytes = 64 * kKiB;

auto into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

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

}  // namespace

struct HttpServer::State {
  Task<> accept();
  void welcome(Tcp::socket client);
  void close_overdue();

  Clock& clock;
  HttpLimits limits;
  Tcp::acceptor acceptor;
  std::unique_ptr<TlsFront> tls;
  HttpHandler* handler = nullptr;
  std::unordered_set<Connection*> connections;
  std::int64_t reserved_bytes = 0;
  std::unique_ptr<Alarm> sweep;  // One timer for all, as a timer for each request would cost it system calls.
  bool is_accepting = false;
  bool keeps_connections = true;
  Condition changed;
};

class HttpServer::Connection final : public HttpExchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(State& server, Socket socket) : server_(server), socket_(std::move(socket)) {
    server_.connections.insert(this);
  }

  static Task<> live(std::shared_ptr<Connection> self) {
    for (bool is_open = true; is_open && self->server_.acceptor.is_open();) is_open = co_await self->serve_request();
    self->close();
    self->server_.connections.erase(self.get());
    self->server_.changed.notify();
  }

  std::string_view method() const override { return parser_->get().method_string(); }
  std::string_view path() const override { return target().substr(0, target().find('?')); }
  std::string_view query() const override { return target().substr(std::min(path().size() + 1, target().size())); }
  std::string_view header(std::string_view name) const override { return parser_->get()[name]; }
  std::string take_body() override { return std::move(parser_->get().body()); }
  std::stop_token cancellation() const override { return cancel_.get_token(); }

  void stream(std::string_view content_type, std::string_view part) override {
    if (!std::exchange(is_streaming_, true)) {
      keep_alive_ = keep_alive_ && is_chunked();
      queue_head({.content_type = content_type, .headers = {{"Cache-Control", "no-cache"}}},
                 is_chunked() ? "Transfer-Encoding: chunked\r\n" : "");
    }
    if (!part.empty()) queue_part(part);
    next_ping_ = ping_.empty() ? Instant::max() : server_.clock.now() + ping_silence_;
    flush();
  }

  bool is_streaming() const override { return is_streaming_; }
  void leave_body_unread() override { is_body_left_unread_ = true; }
  void abort() override { close(); }

  Task<std::string> read_body_part() override {
    allow(kTransferTime);
    error_code error;
    while (parser_->get().body().empty() && !parser_->is_done()) {
      const bool has_parsed = co_await parse_more(error);
      if (!has_parsed || cancel_.stop_requested()) throw Refused(RefusalCode::cancelled, "the upload was cut short");
      if (const auto refusal = fault_in(error)) throw Refused(*refusal);
    }
    deadline_ = Instant::max();
    if (parser_->is_done()) watch_for_hangup();
    co_return std::exchange(parser_->get().body(), {});
  }

  Task<> await_room() override {
    allow(kStallTime);
    while (queued_.size() > kRoomyQueueBytes && !cancel_.stop_requested()) co_await written_.wait();
    if (queued_.size() > kRoomyQueueBytes) close();  // Or a handler that has yet to stop would queue without limit.
    deadline_ = Instant::max();
  }

  void ping_with(std::string part, Duration silence) override {
    ping_ = std::move(part);
    ping_silence_ = silence;
    next_ping_ = server_.clock.now() + silence;
  }

  void ping_if_due(Instant now) {
    if (is_handling_ && is_streaming_ && !is_writing_ && now >= next_ping_) stream({}, ping_);
  }

  void cancel() {
    cancel_.request_stop();
    written_.notify();
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
    cancel();
  }

  [[nodiscard]] bool is_overdue(Instant now) const { return now >= deadline_; }
  [[nodiscard]] bool is_idle() const { return !parser_ || !parser_->got_some(); }

 private:
  std::string_view target() const { return parser_->get().target(); }
  [[nodiscard]] bool is_chunked() const { return parser_->get().version() >= 11; }
  void allow(Duration time) { deadline_ = server_.clock.now() + time; }

  // Returns whether the connection can serve another.
  Task<bool> serve_request() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());  // It depends on the route.
    is_streaming_ = is_body_left_unread_ = false;
    ping_.clear();
    allow(kIdleTime);

    std::optional<HttpResponse> response = co_await read_request();
    if (!response && !parser_->is_done() && !is_body_left_unread_) {
      reserve(0);
      co_return false;
    }
    keep_alive_ = parser_->is_header_done() && parser_->keep_alive() && server_.keeps_connections;
    if (!response) response = co_await call_handler();
    const bool is_whole = parser_->is_done();
    keep_alive_ = keep_alive_ && is_whole;
    queue_response(std::move(*response));
    while (is_writing_) co_await written_.wait();
    reserve(0);
    if (!is_whole) co_await discard_rest();
    co_return keep_alive_&& socket_.is_open();
  }

  // Returns the refusal, if the request has earned one already.
  Task<std::optional<HttpResponse>> read_request() {
    error_code error;
    for (bool is_screened = false; !parser_->is_done() && !is_body_left_unread_;) {
      if (!co_await parse_more(error)) co_return std::nullopt;
      if (const auto refusal = fault_in(error)) co_return problem(*refusal);
      if (!parser_->is_header_done()) continue;
      if (auto refusal = admit(/*is_first_sight=*/!std::exchange(is_screened, true))) co_return refusal;
    }
    co_return std::nullopt;
  }

  // False if the client has gone. `error` is that of the last call, and then of this one.
  Task<bool> parse_more(error_code& error) {
    if (buffer_.size() == 0 || error == http::error::need_more) {
      const bool was_idle = buffer_.size() == 0 && !parser_->got_some();
      const bool has_read = co_await read_more();
      if (!has_read) co_return false;
      if (was_idle) allow(kTransferTime);
    }
    buffer_.consume(parser_->put(buffer_.data(), error));
    co_return true;
  }

  [[nodiscard]] std::optional<Refusal> fault_in(error_code error) const {
    if (error && error != http::error::need_more) return describe(error);
    // Beast sets no limit on a chunk's own header.
    if (error && buffer_.size() > kMaxHeaderBytes) return describe(http::error::header_limit);
    return std::nullopt;
  }

  // Called once the headers are in, and again as the body grows.
  std::optional<HttpResponse> admit(bool is_first_sight) {
    if (is_first_sight) {
      if (auto refusal = server_.handler->screen(*this)) return refusal;
    }
    const std::uint64_t bytes =
        is_body_left_unread_ ? 0 : parser_->content_length().value_or(parser_->get().body().size());
    if (std::cmp_greater(bytes, server_.limits.body_bytes)) return problem(describe(http::error::body_limit));
    if (!reserve(static_cast<std::int64_t>(bytes))) {
      return problem({RefusalCode::queue_full, "too many large requests are under way (queue.max_mib)", 1});
    }
    if (is_first_sight && boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      queued_ += "HTTP/1.1 100 Continue\r\n\r\n";
      flush();
    }
    return std::nullopt;
  }

  Task<bool> read_more() {
    if (has_hung_up_) co_return false;
    const bool is_in_body = parser_->is_header_done();
    if (!is_in_body && buffer_.capacity() > kMaxHeaderBytes) buffer_.shrink_to_fit();
    error_code error;
    const auto space = buffer_.prepare(is_in_body ? kSmallBodyBytes : 2 * kKiB);
    buffer_.commit(co_await socket_.async_read_some(space, into(error)));
    co_return !error;
  }

  [[nodiscard]] Refusal describe(error_code error) const {
    if (error == http::error::body_limit) {
      return {RefusalCode::body_too_large,
              fmt::format("the body is larger than {} MiB (server.max_body_mib)", server_.limits.body_bytes / kMiB)};
    }
    if (error == http::error::header_limit)
      return {RefusalCode::headers_too_large, "the headers are larger than 16 KiB"};
    return {RefusalCode::malformed_request, "not valid HTTP: " + error.message()};
  }

  // Sets this request's part of the memory for bodies. Small ones are never refused for the sake of large ones.
  bool reserve(std::int64_t bytes) {
    if (bytes <= kSmallBodyBytes) bytes = 0;
    if (server_.reserved_bytes + bytes - reserved_bytes_ > server_.limits.all_bodies_bytes) return false;
    server_.reserved_bytes += bytes - std::exchange(reserved_bytes_, bytes);
    return true;
  }

  Task<HttpResponse> call_handler() {
    deadline_ = Instant::max();
    is_handling_ = true;
    if (parser_->is_done()) watch_for_hangup();
    HttpResponse response;
    try {
      response = co_await server_.handler->handle(*this);
    } catch (const std::exception& error) {
      spdlog::error("{} {}: {}", method(), path(), error.what());
      response = problem({RefusalCode::internal_error, "the daemon's log has the cause"});
    }
    is_handling_ = false;
    co_return response;
  }

  // The wait is left pending after the reply, as cancelling it would cost more than its one idle wake-up.
  void watch_for_hangup() {
    if (has_hung_up_) cancel();
    if (has_hung_up_ || std::exchange(is_watching_, true)) return;
    socket_.async_receive(asio::buffer(&peeked_, 1), Socket::message_peek,
                          [self = shared_from_this()](const error_code& error, std::size_t) {
                            self->is_watching_ = false;
                            if (error) self->note_hangup();
                            if (!error && self->is_handling_ && self->parser_->is_done()) self->set_aside_early_input();
                          });
  }

  // A hang-up shows only behind what the client sent before it.
  void set_aside_early_input() {
    error_code error;
    const std::size_t waiting = socket_.available(error);
    if (buffer_.size() + waiting > kMaxHeaderBytes) return;
    if (waiting > 0) buffer_.commit(socket_.read_some(buffer_.prepare(waiting), error));
    watch_for_hangup();
  }

  // Asio reports the end of input to one read only, so another would wait for ever.
  void note_hangup() {
    has_hung_up_ = true;
    error_code ignored;
    if (is_handling_) cancel();
    if (!is_writing_) socket_.cancel(ignored);
  }

  // Closing with input unread would reset the connection, and the client might never see the refusal.
  Task<> discard_rest() {
    error_code error;
    socket_.shutdown(Socket::shutdown_send, error);
    allow(kPartingTime);
    buffer_.clear();
    const auto space = buffer_.prepare(kSmallBodyBytes);
    while (!error) co_await socket_.async_read_some(space, into(error));
  }

  void queue_head(const HttpResponse& response, std::string_view framing) {
    auto out = std::back_inserter(queued_);
    std::string reason = response.reason.substr(0, kLongestReason);
    std::erase_if(reason, [](char c) { return c < ' ' || c > '~'; });
    if (reason.empty()) reason = http::obsolete_reason(http::int_to_status(response.status));
    fmt::format_to(out, "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}", response.status, reason, response.content_type,
                   framing);
    for (const auto& [name, value] : response.headers) fmt::format_to(out, "{}: {}\r\n", name, value);
    if (keep_alive_ && !is_chunked()) queued_ += "Connection: keep-alive\r\n";
    queued_ += keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n";
  }

  void queue_part(std::string_view part) {
    if (is_chunked()) {
      fmt::format_to(std::back_inserter(queued_), "{:x}\r\n{}\r\n", part.size(), part);
    } else {
      queued_ += part;
    }
  }

  void queue_response(HttpResponse response) {
    if (is_streaming_) {
      if (!response.body.empty()) queue_part(response.body);
      queue_part({});
    } else {
      queue_head(response, response.status == 204 ? "" : fmt::format("Content-Length: {}\r\n", response.body.size()));
      if (parser_->get().method() != http::verb::head) queued_ += response.body;
    }
    allow(kTransferTime);
    flush();
  }

  void flush() {
    if (is_writing_ || queued_.empty()) return;
    is_writing_ = true;
    being_written_ = std::exchange(queued_, {});
    asio::async_write(socket_, asio::buffer(being_written_),
                      [self = shared_from_this()](const error_code& error, std::size_t) {
                        self->is_writing_ = false;
                        std::string().swap(self->being_written_);
                        if (error) self->close();
                        self->flush();
                        self->written_.notify();
                      });
  }

  State& server_;
  Socket socket_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<GrowingBody>> parser_;
  std::stop_source cancel_;
  Instant deadline_ = Instant::max();
  std::int64_t reserved_bytes_ = 0;
  std::string queued_;
  std::string being_written_;
  Condition written_;
  std::string ping_;
  Duration ping_silence_{};
  Instant next_ping_ = Instant::max();
  bool is_body_left_unread_ = false;
  char peeked_ = 0;
  bool keep_alive_ = false;
  bool is_handling_ = false;
  bool is_watching_ = false;
  bool has_hung_up_ = false;
  bool is_streaming_ = false;
  bool is_writing_ = false;
};

void HttpServer::State::welcome(Tcp::socket client) try {
  client.set_option(Tcp::no_delay(true));
  const Executor executor = acceptor.get_executor();
  Socket plain = tls ? Socket(executor, {AF_UNIX, 0}, tls->unwrap(UniqueFd(client.release())).release())
                     : Socket(std::move(client));
  spawn(executor, Connection::live(std::make_shared<Connection>(*this, std::move(plain))));
} catch (const std::runtime_error& error) {
  spdlog::warn("cannot accept a connection: {}", error.what());
}

Task<> HttpServer::State::accept() {
  while (acceptor.is_open()) {
    error_code error;
    Tcp::socket socket = co_await acceptor.async_accept(into(error));
    if (!error) {
      welcome(std::move(socket));
    } else if (acceptor.is_open()) {
      spdlog::warn("cannot accept a connection: {}", error.message());
      co_await sleep(clock, std::chrono::milliseconds(250));  // Out of descriptors, most likely.
    }
  }
  is_accepting = false;
  changed.notify();
}

void HttpServer::State::close_overdue() {
  const Instant now = clock.now();
  for (Connection* connection : connections) {
    if (connection->is_overdue(now)) connection->close();
    connection->ping_if_due(now);
  }
  sweep->set(now + std::chrono::seconds(1));
}

HttpServer::HttpServer(const Executor& executor, Clock& clock, const std::string& address, const HttpLimits& limits,
                       const TlsSettings& tls)
    : state_(new State{clock, limits, listen_on(executor, address)}) {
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
  state_->handler = &handler;
  state_->is_accepting = true;
  state_->sweep = state_->clock.after({}, [this] { state_->close_overdue(); });
  spawn(state_->acceptor.get_executor(), state_->accept());
}

void HttpServer::cancel_requests() {
  for (Connection* connection : state_->connections) connection->cancel();
}

void HttpServer::stop_keeping_connections() { state_->keeps_connections = false; }

Task<> HttpServer::close() {
  state_->acceptor.close();
  for (Connection* connection : state_->connections) {
    if (connection->is_idle()) connection->close();
  }
  const auto deadline = state_->clock.after(kPartingTime, [this] {
    for (Connection* connection : state_->connections) connection->close();
  });
  while (state_->is_accepting || !state_->connections.empty()) co_await state_->changed.wait();
  state_->sweep.reset();
  if (state_->tls) co_await state_->tls->finish(std::chrono::seconds(2));
}

}  // namespace sandfleet
