#include "api/http/connection.hpp"

#include <spdlog/spdlog.h>

#include "api/http/problem.hpp"
#include "api/http/relay.hpp"
#include "api/http/reply_writer.hpp"
#include "api/http/request_reader.hpp"
#include "async/pacing.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;

constexpr Duration kIdleTime = std::chrono::seconds(120);     // Until the first byte of a request.
constexpr Duration kTransferTime = std::chrono::seconds(60);  // For a request, one part of an upload, or a reply.
constexpr Duration kLingerTime = std::chrono::seconds(5);     // For a refused client to stop sending.
constexpr Duration kMemoryWaitTime = std::chrono::seconds(30);
constexpr std::int64_t kSmallBodyBytes = 64 * kKiB;
// When a tenant has more requests than this under way, they add up to a large job however small each is. They then
// take turns on the event loop: see async/pacing.hpp.
constexpr std::int64_t kMostRequestsWithoutTurns = 64;

// How much a body or a reply counts against the shared memory. Small ones are free, so that they are never refused or
// delayed for the sake of large ones.
std::int64_t counted_bytes(std::size_t bytes) {
  return std::cmp_greater(bytes, kSmallBodyBytes) ? static_cast<std::int64_t>(bytes) : 0;
}

// One client's connection. For each request in turn it reads, checks the limits, calls the handler and replies. The
// handler sees the connection as the request's HttpExchange.
//
// Its coroutine, `run`, owns it together with any socket operation that is pending. It ends when either side closes
// the socket or a deadline passes, but never before the handler has returned.
class Connection final : public HttpConnection, public HttpExchange {
 public:
  Connection(ServerContext& server, ClientSocket socket, std::string address)
      : server_(server),
        socket_(std::move(socket)),
        address_(std::move(address)),
        entry_(server.connections.add(*this)) {}

  static Task<> run(std::shared_ptr<Connection> self) {
    bool is_reusable = true;
    while (is_reusable && self->server_.takes_requests) is_reusable = co_await self->serve_request();
    if (is_reusable) self->reader_.begin_request();
    if (!self->server_.takes_requests && self->socket_.is_open() && self->reader_.has_received_nothing())
      self->server_.take_idle_socket(UniqueFd(self->socket_.release()));
    self->close();
    self->server_.connections.remove(self->entry_);
    self->server_.task_ended.notify();
  }

  // HttpExchange, for the handler.

  std::string_view method() const override { return reader_.method(); }
  std::string_view path() const override { return reader_.target().substr(0, reader_.target().find('?')); }
  std::string_view query() const override {
    return reader_.target().substr(std::min(path().size() + 1, reader_.target().size()));
  }
  std::string_view header(std::string_view name) const override { return reader_.header(name); }
  HttpHeaders headers() const override { return end_to_end_headers(reader_.fields()); }
  std::string take_body() override { return std::move(reader_.body()); }
  void set_tenant(std::string tenant) override { tenant_ = std::move(tenant); }
  const std::string& tenant() const override { return tenant_; }
  void leave_body_unread() override { is_body_left_unread_ = true; }
  std::stop_token cancellation() const override { return cancel_.get_token(); }
  void stream(std::string_view content_type, std::string part) override {
    writer_.stream(content_type, std::move(part));
  }
  bool is_streaming() const override { return writer_.is_streaming(); }
  void ping_with(std::string part, Duration silence) override { writer_.ping_with(std::move(part), silence); }
  void mark_endless() override { is_endless_ = true; }
  void abort() override { close(); }

  Task<std::string> read_body_part() override {
    set_deadline(kTransferTime);
    while (reader_.body().empty() && !reader_.is_complete()) {
      const bool has_parsed = co_await reader_.parse_more();
      if (!has_parsed || cancel_.stop_requested()) throw Refused(RefusalCode::cancelled, "the upload was cut short");
      if (const auto refusal = reader_.fault()) throw Refused(*refusal);
    }
    clear_deadline();
    if (reader_.is_complete()) watch_for_hangup();
    co_return std::exchange(reader_.body(), {});
  }

  Task<> await_room() override {
    set_deadline(kStallTime);
    while (writer_.is_queue_full() && !cancel_.stop_requested()) co_await changed_.wait();
    // A cancelled handler that has yet to stop would otherwise queue parts without limit.
    if (writer_.is_queue_full()) close();
    clear_deadline();
  }

  Task<bool> reserve_reply_memory(std::size_t bytes) override {
    reply_claim_.ask(tenant_, counted_bytes(bytes), [this] { changed_.notify(); });
    if (!reply_claim_.is_waiting()) co_return true;
    const Instant give_up_at = server_.clock.now() + kMemoryWaitTime;
    const auto timeout = server_.clock.after(kMemoryWaitTime, [this] { changed_.notify(); });
    while (reply_claim_.is_waiting() && !cancel_.stop_requested() && server_.clock.now() < give_up_at)
      co_await changed_.wait();
    const bool is_granted = !reply_claim_.is_waiting();
    reply_claim_.set(tenant_, reply_claim_.amount());  // Ends the wait.
    co_return is_granted;
  }

  Task<> relay(ByteStream& server, RelayOrder order) override {
    const RelayClient client{.socket = socket_,
                             .reader = reader_,
                             .cancellation = cancellation(),
                             .may_keep_alive = writer_.keeps_alive(),
                             .on_traffic = [this] { set_deadline(kStallTime); },
                             .on_request_read = [this] { watch_for_hangup(); },
                             .on_endless_reply = [this] { mark_endless(); },
                             .on_websocket = [this] { is_websocket_ = true; }};
    client.on_traffic();
    while (writer_.is_writing()) co_await changed_.wait();  // For `100 Continue`.
    const RelayEnd end = co_await relay_request(client, server, std::move(order));
    is_relayed_ = true;
    if (end != RelayEnd::reusable) writer_.end_keep_alive();
    if (end == RelayEnd::cut_short) close();
  }

  // HttpConnection, for the server.

  void check_timers(Instant now) override {
    if (now >= deadline_) close();
    if (is_handling_) writer_.ping_if_due(now);
  }

  void cancel() override {
    cancel_.request_stop();
    changed_.notify();
  }

  void close() override {
    error_code ignored;
    socket_.close(ignored);
    server_.connections.mark_not_waiting(entry_);
    cancel();
  }

  void stop_if_idle() override {
    error_code ignored;
    if (reader_.has_received_nothing()) socket_.cancel(ignored);
  }

  void close_if_reading_without_end() override {
    if (is_endless_ && !reader_.is_complete()) close();
  }

  bool has_work() const override { return !tenant_.empty() && !has_replied_ && !is_endless_; }
  const std::string& address() const override { return address_; }
  Instant waiting_since() const override { return waiting_since_; }
  Instant writing_since() const override { return writer_.writing_since(); }
  std::int64_t unsent_bytes() const override { return static_cast<std::int64_t>(writer_.unsent_bytes()); }

 private:
  // Returns whether the connection can serve another request.
  Task<bool> serve_request() {
    reader_.begin_request();
    writer_.begin_request();
    is_body_left_unread_ = is_endless_ = is_relayed_ = has_replied_ = false;
    wait_for_client(kIdleTime);

    std::optional<HttpResponse> response = co_await read_request();
    const bool has_client_gone = !response && !reader_.is_complete() && !is_body_left_unread_;
    if (has_client_gone) {
      release_claims();
      co_return false;
    }
    writer_.set_framing({.omits_body = reader_.is_head(),
                         .is_http_1_0 = reader_.is_http_1_0(),
                         .keeps_alive = reader_.wants_keep_alive() && server_.keeps_alive});
    if (!response) response = co_await call_handler();

    has_replied_ = true;
    const bool has_unread_input = !reader_.is_complete();
    if (has_unread_input) writer_.end_keep_alive();
    reply_claim_.set(tenant_, counted_bytes(response->body.size()));
    wait_for_client(kTransferTime);
    if (!is_relayed_) writer_.finish(std::move(*response));
    while (writer_.is_writing()) co_await changed_.wait();
    release_claims();

    if (has_unread_input) {
      // Closing with input unread would reset the connection, and the client might never see the reply.
      error_code ignored;
      socket_.shutdown(ClientSocket::shutdown_send, ignored);
      set_deadline(kLingerTime);
      co_await reader_.discard_input();
    }
    const bool is_reusable = writer_.keeps_alive() && socket_.is_open();
    co_return is_reusable;
  }

  // Reads until the handler can begin or the client has gone. Returns a reply if the request is refused on the way.
  Task<std::optional<HttpResponse>> read_request() {
    for (bool has_seen_headers = false; !reader_.is_complete() && !is_body_left_unread_;) {
      const bool was_idle = reader_.has_received_nothing();
      const bool has_parsed = co_await reader_.parse_more();
      if (!has_parsed) co_return std::nullopt;
      if (was_idle) set_deadline(kTransferTime);
      if (const auto refusal = reader_.fault()) co_return problem(*refusal);
      if (!reader_.has_headers()) continue;

      const bool are_headers_new = !std::exchange(has_seen_headers, true);
      if (are_headers_new) {
        if (auto refusal = admit_request()) co_return refusal;
      }
      if (auto refusal = admit_body()) co_return refusal;
      if (are_headers_new && reader_.expects_continue()) writer_.send_continue();
    }
    co_return std::nullopt;
  }

  // Lets the handler screen the headers, and counts the request against its tenant's share of the connections.
  std::optional<HttpResponse> admit_request() {
    if (auto refusal = server_.handler->screen(*this)) return refusal;
    if (!request_claim_.fits(tenant_, 1)) {
      return problem({RefusalCode::limit_reached,
                      "this tenant's requests have taken its share of the connections (server.max_connections)", 1});
    }
    request_claim_.set(tenant_, 1);
    server_.connections.mark_not_waiting(entry_);
    return std::nullopt;
  }

  // Claims memory for the body. It is called after each piece, because a chunked body does not announce its length.
  std::optional<HttpResponse> admit_body() {
    const std::int64_t limit = server_.limits.body_bytes;
    const std::uint64_t bytes = is_body_left_unread_ ? 0 : reader_.content_length().value_or(reader_.body().size());
    if (std::cmp_greater(bytes, limit)) {
      return problem({RefusalCode::body_too_large,
                      fmt::format("the body is larger than {} MiB (server.max_body_mib)", limit / kMiB)});
    }
    if (!body_claim_.fits(tenant_, counted_bytes(bytes))) {
      return problem({RefusalCode::queue_full, "too many large requests are under way (queue.max_mib)", 1});
    }
    body_claim_.set(tenant_, counted_bytes(bytes));
    // Growing a large body would copy it. Reserved pages take no memory until they are written.
    if (std::cmp_greater(bytes, kMiB)) reader_.body().reserve(reader_.content_length().value_or(limit));
    return std::nullopt;
  }

  void release_claims() {
    request_claim_.set(tenant_, 0);
    body_claim_.set(tenant_, 0);
    reply_claim_.set(tenant_, 0);
    tenant_.clear();
  }

  Task<HttpResponse> call_handler() {
    clear_deadline();
    is_handling_ = true;
    if (reader_.is_complete()) watch_for_hangup();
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

  // Peeks at the socket in the background, to cancel the request if its client hangs up. The peek is left pending
  // after the reply, because cancelling it would cost more than its one needless wake-up.
  void watch_for_hangup() {
    if (reader_.has_input_ended()) return cancel();
    if (std::exchange(is_watching_, true)) return;
    socket_.async_receive(asio::buffer(&peeked_, 1), ClientSocket::message_peek,
                          [this, self = shared_from_this()](const error_code& error, std::size_t) {
                            is_watching_ = false;
                            if (error == asio::error::operation_aborted) return;
                            if (error) return on_hangup();
                            // A hang-up shows only after the bytes that the client sent before it have been read.
                            if (is_handling_ && !is_websocket_ && reader_.is_complete() && reader_.buffer_early_input())
                              watch_for_hangup();
                          });
  }

  void on_hangup() {
    reader_.note_end_of_input();
    if (is_handling_) cancel();
    // The peek has taken the news of the hang-up, so a pending read would wait for ever.
    error_code ignored;
    if (!writer_.is_writing()) socket_.cancel(ignored);
  }

  // Gives the client `time` to act. Meanwhile the server may close the connection to make room for another.
  void wait_for_client(Duration time) {
    set_deadline(time);
    waiting_since_ = server_.clock.now();
    if (socket_.is_open()) server_.connections.mark_waiting(entry_);
  }

  void set_deadline(Duration from_now) { deadline_ = server_.clock.now() + from_now; }
  void clear_deadline() { deadline_ = Instant::max(); }

  ServerContext& server_;
  ClientSocket socket_;
  std::string address_;
  ConnectionSet::Entry entry_;
  Condition changed_;  // Notified after a write, a cancellation, and a grant of memory or the end of the wait for one.
  RequestReader reader_{socket_};
  ReplyWriter writer_{*this, socket_, server_.clock, changed_};
  std::stop_source cancel_;
  Instant waiting_since_ = server_.clock.now();
  Instant deadline_ = Instant::max();
  bool is_watching_ = false;
  char peeked_ = 0;

  // The request under way.
  std::string tenant_;
  Shares::Claim request_claim_{server_.requests};
  Shares::Claim body_claim_{server_.body_memory};
  Shares::Claim reply_claim_{server_.reply_memory};
  bool is_body_left_unread_ = false;
  bool is_handling_ = false;
  bool is_endless_ = false;
  bool is_relayed_ = false;    // Another server's reply has gone out in place of the handler's.
  bool is_websocket_ = false;  // A relay reads the socket, to the connection's end.
  bool has_replied_ = false;
};

}  // namespace

void serve_connection(ServerContext& server, ClientSocket socket, std::string address) {
  const Executor executor = socket.get_executor();
  spawn(executor, Connection::run(std::make_shared<Connection>(server, std::move(socket), std::move(address))));
}

}  // namespace sandfleet
