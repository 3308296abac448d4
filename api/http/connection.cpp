#include "api/http/connection.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>

#include "api/common/problem.hpp"
#include "api/http/body.hpp"
#include "async/into.hpp"
#include "async/pacing.hpp"
#include "core/bytes.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;
using boost::system::error_code;
using Socket = asio::generic::stream_protocol::socket;

constexpr Duration kIdleTime = std::chrono::seconds(120);
constexpr Duration kTransferTime = std::chrono::seconds(60);
constexpr Duration kPartingTime = std::chrono::seconds(5);
constexpr Duration kMemoryWaitTime = std::chrono::seconds(30);
constexpr std::uint32_t kMaxHeaderBytes = 16 * kKiB;
constexpr std::int64_t kSmallBodyBytes = 64 * kKiB;
constexpr std::size_t kLongestReason = 200;
constexpr std::size_t kRoomyQueueBytes = 64 * kKiB;
// Past so many at once, a tenant's requests add up to a large job however small each is.
constexpr std::int64_t kMostRequestsWithoutTurns = 64;

// Bytes to send. Small pieces are joined, so that they go in one packet, and large ones are not copied.
class SendQueue {
 public:
  void add(std::string piece) {
    size_ += piece.size();
    if (!pieces_.empty() && pieces_.back().size() + piece.size() <= kRoomyQueueBytes) {
      pieces_.back() += piece;
    } else {
      pieces_.push_back(std::move(piece));
    }
  }

  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] std::vector<asio::const_buffer> buffers() const {
    std::vector<asio::const_buffer> all;
    all.reserve(pieces_.size());
    for (const std::string& piece : pieces_) all.emplace_back(piece.data(), piece.size());
    return all;
  }

 private:
  std::vector<std::string> pieces_;
  std::size_t size_ = 0;
};

// Small bodies and replies are never refused or delayed for the sake of large ones.
std::int64_t counted_bytes(std::size_t bytes) {
  return std::cmp_greater(bytes, kSmallBodyBytes) ? static_cast<std::int64_t>(bytes) : 0;
}

class Connection final : public HttpConnection, public HttpExchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpConnections& server, Socket socket, std::string address)
      : server_(server),
        socket_(std::move(socket)),
        address_(std::move(address)),
        list_(&server.waiting),
        place_(list_->insert(list_->end(), this)) {
    ++server_.count_by_address[address_];
  }

  static Task<> live(std::shared_ptr<Connection> self) {
    for (bool is_open = true; is_open && self->server_.takes_requests;) is_open = co_await self->serve_request();
    self->close();
    std::exchange(self->list_, nullptr)->erase(self->place_);
    if (--self->server_.count_by_address[self->address_] == 0) self->server_.count_by_address.erase(self->address_);
    self->server_.changed.notify();
  }

  std::string_view method() const override { return parser_->get().method_string(); }
  std::string_view path() const override { return target().substr(0, target().find('?')); }
  std::string_view query() const override { return target().substr(std::min(path().size() + 1, target().size())); }
  std::string_view header(std::string_view name) const override { return parser_->get()[name]; }
  std::string take_body() override { return std::move(parser_->get().body()); }
  void set_tenant(std::string tenant) override { tenant_ = std::move(tenant); }
  const std::string& tenant() const override { return tenant_; }
  std::stop_token cancellation() const override { return cancel_.get_token(); }

  void stream(std::string_view content_type, std::string part) override {
    if (!std::exchange(is_streaming_, true)) {
      keep_alive_ = keep_alive_ && is_chunked();
      queue_head({.content_type = content_type, .headers = {{"Cache-Control", "no-cache"}}},
                 is_chunked() ? "Transfer-Encoding: chunked\r\n" : "");
    }
    if (!part.empty()) queue_part(std::move(part));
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

  Task<bool> reserve_reply_memory(std::size_t bytes) override {
    reply_claim_.ask(tenant_, counted_bytes(bytes), [this] { written_.notify(); });
    if (!reply_claim_.is_waiting()) co_return true;
    const Instant give_up_at = server_.clock.now() + kMemoryWaitTime;
    const auto patience = server_.clock.after(kMemoryWaitTime, [this] { written_.notify(); });
    while (reply_claim_.is_waiting() && !cancel_.stop_requested() && server_.clock.now() < give_up_at)
      co_await written_.wait();
    const bool is_granted = !reply_claim_.is_waiting();
    reply_claim_.set(tenant_, reply_claim_.amount());
    co_return is_granted;
  }

  void ping_with(std::string part, Duration silence) override {
    ping_ = std::move(part);
    ping_silence_ = silence;
    next_ping_ = server_.clock.now() + silence;
  }

  void tend(Instant now) override {
    if (now >= deadline_) close();
    if (is_handling_ && is_streaming_ && !is_writing_ && now >= next_ping_) stream({}, ping_);
  }

  void cancel() override {
    cancel_.request_stop();
    written_.notify();
  }

  void close() override {
    error_code ignored;
    socket_.close(ignored);
    move_to(server_.others);
    cancel();
  }

  [[nodiscard]] const std::string& address() const override { return address_; }
  [[nodiscard]] bool is_idle() const override { return !parser_ || !parser_->got_some(); }
  [[nodiscard]] Instant writing_since() const override { return writing_since_; }
  [[nodiscard]] Instant waiting_since() const override { return waiting_since_; }
  [[nodiscard]] std::int64_t unsent_bytes() const override {
    return static_cast<std::int64_t>(queued_.size() + being_written_.size());
  }

 private:
  void move_to(std::list<HttpConnection*>& list) {
    if (list_ != nullptr) list.splice(list.end(), *std::exchange(list_, &list), place_);
  }

  void begin_waiting() {
    waiting_since_ = server_.clock.now();
    if (socket_.is_open()) move_to(server_.waiting);
  }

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
    pacer_ = {};
    allow(kIdleTime);
    begin_waiting();

    std::optional<HttpResponse> response = co_await read_request();
    if (!response && !parser_->is_done() && !is_body_left_unread_) {
      release_claims();
      co_return false;
    }
    keep_alive_ = parser_->is_header_done() && parser_->keep_alive() && server_.keeps_alive;
    if (!response) response = co_await call_handler();
    const bool is_whole = parser_->is_done();
    keep_alive_ = keep_alive_ && is_whole;
    queue_response(std::move(*response));
    while (is_writing_) co_await written_.wait();
    release_claims();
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
    const std::size_t parsed = parser_->put(buffer_.data(), error);
    buffer_.consume(parsed);
    if (pacer_.is_due_after(parsed)) co_await next_turn();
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
      if (!request_claim_.fits(tenant_, 1)) {
        return problem({RefusalCode::limit_reached,
                        "this tenant's requests have taken its share of the connections (server.max_connections)", 1});
      }
      request_claim_.set(tenant_, 1);
      move_to(server_.others);
    }
    const std::uint64_t bytes =
        is_body_left_unread_ ? 0 : parser_->content_length().value_or(parser_->get().body().size());
    if (std::cmp_greater(bytes, server_.limits.body_bytes)) return problem(describe(http::error::body_limit));
    if (!body_claim_.fits(tenant_, counted_bytes(bytes))) {
      return problem({RefusalCode::queue_full, "too many large requests are under way (queue.max_mib)", 1});
    }
    body_claim_.set(tenant_, counted_bytes(bytes));
    // Growing a large body would copy it. The pages that are set aside take no memory until they are written.
    if (std::cmp_greater(bytes, kMiB))
      parser_->get().body().reserve(parser_->content_length().value_or(server_.limits.body_bytes));
    if (is_first_sight && boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      queued_.add("HTTP/1.1 100 Continue\r\n\r\n");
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

  void release_claims() {
    request_claim_.set(tenant_, 0);
    body_claim_.set(tenant_, 0);
    reply_claim_.set(tenant_, 0);
    tenant_.clear();
  }

  Task<HttpResponse> call_handler() {
    deadline_ = Instant::max();
    is_handling_ = true;
    if (parser_->is_done()) watch_for_hangup();
    if (server_.requests.held_by(tenant_) > kMostRequestsWithoutTurns) co_await next_turn();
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
    std::string head;
    auto out = std::back_inserter(head);
    std::string reason = response.reason.substr(0, kLongestReason);
    std::erase_if(reason, [](char c) { return c < ' ' || c > '~'; });
    if (reason.empty()) reason = http::obsolete_reason(http::int_to_status(response.status));
    fmt::format_to(out, "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}", response.status, reason, response.content_type,
                   framing);
    for (const auto& [name, value] : response.headers) fmt::format_to(out, "{}: {}\r\n", name, value);
    if (keep_alive_ && !is_chunked()) head += "Connection: keep-alive\r\n";
    head += keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n";
    queued_.add(std::move(head));
  }

  void queue_part(std::string part) {
    if (parser_->get().method() == http::verb::head) return;
    if (is_chunked()) queued_.add(fmt::format("{:x}\r\n", part.size()));
    queued_.add(std::move(part));
    if (is_chunked()) queued_.add("\r\n");
  }

  void queue_response(HttpResponse response) {
    reply_claim_.set(tenant_, counted_bytes(response.body.size()));
    if (is_streaming_) {
      if (!response.body.empty()) queue_part(std::move(response.body));
      queue_part({});
    } else {
      queue_head(response, response.status == 204 ? "" : fmt::format("Content-Length: {}\r\n", response.body.size()));
      if (parser_->get().method() != http::verb::head) queued_.add(std::move(response.body));
    }
    allow(kTransferTime);
    begin_waiting();
    flush();
  }

  void flush() {
    if (is_writing_ || queued_.size() == 0) return;
    is_writing_ = true;
    writing_since_ = server_.clock.now();
    being_written_ = std::exchange(queued_, {});
    asio::async_write(socket_, being_written_.buffers(),
                      [self = shared_from_this()](const error_code& error, std::size_t) {
                        self->is_writing_ = false;
                        self->being_written_ = {};
                        if (error) self->close();
                        self->flush();
                        self->written_.notify();
                      });
  }

  HttpConnections& server_;
  Socket socket_;
  std::string address_;
  std::list<HttpConnection*>* list_;  // Null once it has ended, though a write may still complete.
  std::list<HttpConnection*>::iterator place_;
  Instant waiting_since_ = server_.clock.now();
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<GrowingBody>> parser_;
  std::stop_source cancel_;
  Instant deadline_ = Instant::max();
  std::string tenant_;
  Shares::Claim request_claim_{server_.requests};
  Shares::Claim body_claim_{server_.body_memory};
  Shares::Claim reply_claim_{server_.reply_memory};
  Pacer pacer_;
  SendQueue queued_;
  SendQueue being_written_;
  Instant writing_since_;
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

}  // namespace

void serve_connection(HttpConnections& server, Socket socket, std::string address) {
  const Executor executor = socket.get_executor();
  spawn(executor, Connection::live(std::make_shared<Connection>(server, std::move(socket), std::move(address))));
}

}  // namespace sandfleet
