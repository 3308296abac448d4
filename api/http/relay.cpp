#include "api/http/relay.hpp"

#include <fmt/format.h>

#include <boost/asio/write.hpp>

#include "async/condition.hpp"
#include "async/into.hpp"
#include "async/splice.hpp"
#include "net/message_reader.hpp"

namespace sandfleet {
namespace {

using boost::system::error_code;

constexpr std::uint64_t kLeastSplicedBytes = std::uint64_t{256} * 1024;  // For less, a pipe costs more than it saves.
constexpr std::size_t kWebSocketReadBytes = std::size_t{16} * 1024;
constexpr std::string_view kWebSocketHeaders = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

// Passes one request to a server and its reply back, side by side, as a server may answer before it has read all.
class Relay {
 public:
  Relay(const RelayClient& client, ByteStream& server, RelayOrder order)
      : client_(client), server_(server), order_(std::move(order)), reply_(server) {}

  Task<RelayEnd> run() {
    const std::stop_callback on_cancel(client_.cancellation, [this] { server_.close(); });
    begin_sending(send_request());
    std::string fault;
    RelayEnd end = RelayEnd::cut_short;
    std::exception_ptr failure;  // Waits for the sender, which uses this object.
    try {
      fault = co_await reply_.read_head(client_.reader.is_head());
      if (fault.empty() && is_switching() && !client_.reader.asks_for_websocket())
        fault = "it switched protocols unasked";
      if (fault.empty()) end = co_await pass_reply();
    } catch (...) {
      failure = std::current_exception();
    }
    server_.close();
    co_await stop_sending();
    if (failure) std::rethrow_exception(failure);
    if (fault.empty()) co_return end;
    if (const auto refusal = client_.reader.fault()) throw Refused(*refusal);
    throw Refused(RefusalCode::upstream_failed, "the sandbox's server gave no reply: " + fault);
  }

 private:
  [[nodiscard]] bool is_switching() const { return reply_.head().result_int() == 101; }

  // From the client to the server.

  void begin_sending(Task<> sending) {
    is_sending_ = true;
    spawn(client_.socket.get_executor(), note_end_of(std::move(sending)));
  }

  Task<> note_end_of(Task<> sending) {
    co_await std::move(sending);
    is_sending_ = false;
    sending_ended_.notify();
  }

  Task<> stop_sending() {
    is_stopping_ = true;
    // The sender may be between two reads, and so miss one cancellation.
    for (error_code ignored; is_sending_;) {
      client_.socket.cancel(ignored);
      co_await next_turn();
    }
  }

  [[nodiscard]] std::string request_head() const {
    const RequestReader& request = client_.reader;
    std::string head = fmt::format("{} {} HTTP/1.1\r\n", request.method(), order_.target);
    append_headers(head, order_.headers);
    head += request.asks_for_websocket() ? kWebSocketHeaders : "Connection: close\r\n";
    if (request.content_length()) return head + fmt::format("Content-Length: {}\r\n\r\n", *request.content_length());
    return head + (request.is_complete() ? "\r\n" : "Transfer-Encoding: chunked\r\n\r\n");
  }

  void move_body_to(std::string& out, bool is_chunked) {
    RequestReader& request = client_.reader;
    if (is_chunked) append_chunk(out, std::exchange(request.body(), {}));
    out += std::exchange(request.body(), {});
    if (is_chunked && request.is_complete()) out += kLastChunk;
  }

  Task<> send_request() {
    RequestReader& request = client_.reader;
    const bool is_chunked = !request.is_complete() && !request.content_length();
    std::uint64_t bytes_left = request.content_length().value_or(0);
    for (std::string out = request_head();; out.clear()) {
      // A head waits for no body, as the server may answer it alone.
      if (!request.is_complete() && (out.empty() || request.has_unparsed_input())) {
        const bool has_parsed = co_await request.parse_more();
        if (!has_parsed || request.fault()) co_return server_.close();
        bytes_left -= is_chunked ? 0 : request.body().size();
        move_body_to(out, is_chunked);
      }
      const bool is_written = co_await write_to_server(out);
      if (!is_written) co_return;
      if (bytes_left >= kLeastSplicedBytes && server_.socket() != nullptr && !request.has_unparsed_input())
        co_return co_await splice_request(bytes_left);
      if (request.is_complete()) break;
    }
    client_.on_request_read();
  }

  Task<> splice_request(std::uint64_t bytes) {
    const SpliceEnd end = co_await splice_bytes(client_.socket, *server_.socket(), bytes, client_.on_traffic);
    if (end == SpliceEnd::source_failed) server_.close();
    if (end != SpliceEnd::done) co_return;
    client_.reader.note_body_taken();
    client_.on_request_read();
  }

  Task<> send_websocket_input() {
    std::string bytes = client_.reader.take_unparsed_input();
    std::size_t size = bytes.size();
    bytes.resize(std::max(size, kWebSocketReadBytes));
    for (error_code error; !error && !client_.reader.has_input_ended();) {
      const bool is_written = co_await write_to_server(std::string_view(bytes).substr(0, size));
      if (!is_written) co_return;
      size = co_await client_.socket.async_read_some(asio::buffer(bytes), into(error));
    }
    server_.close();
  }

  // Returns false if nothing more is to be sent.
  Task<bool> write_to_server(std::string_view bytes) {
    client_.on_traffic();
    if (request_pacer_.is_due_after(bytes.size())) co_await next_turn();
    bool is_written = true;
    if (!bytes.empty()) is_written = co_await server_.write(bytes);
    co_return is_written && !is_stopping_;
  }

  // From the server to the client.

  [[nodiscard]] std::string reply_head() const {
    HttpHeaders headers = end_to_end_headers(reply_.head());
    order_.edit_reply(headers);
    std::string head =
        fmt::format("HTTP/1.1 {:03} {}\r\n", reply_.head().result_int(), std::string_view(reply_.head().reason()));
    append_headers(head, headers);
    if (is_switching()) return head.append(kWebSocketHeaders).append("\r\n");
    if (reply_.content_length()) head += fmt::format("Content-Length: {}\r\n", *reply_.content_length());
    if (is_reply_chunked_) head += "Transfer-Encoding: chunked\r\n";
    if (keeps_alive_ && client_.reader.is_http_1_0()) head += "Connection: keep-alive\r\n";
    return head + (keeps_alive_ ? "\r\n" : "Connection: close\r\n\r\n");
  }

  Task<RelayEnd> pass_reply() {
    const bool is_endless = !reply_.is_complete() && !reply_.content_length();
    is_reply_chunked_ = is_endless && !is_switching() && !client_.reader.is_http_1_0();
    keeps_alive_ = client_.may_keep_alive && client_.reader.is_complete() && (!is_endless || is_reply_chunked_);
    if (is_endless) client_.on_endless_reply();
    if (is_switching()) {
      while (is_sending_) co_await sending_ended_.wait();
      client_.on_websocket();
      begin_sending(send_websocket_input());
    }
    const bool is_whole = co_await send_reply();
    if (!is_whole) co_return RelayEnd::cut_short;
    co_return keeps_alive_ ? RelayEnd::reusable : RelayEnd::last_reply;
  }

  // The head goes in one packet with as much of the body as came with it.
  Task<bool> send_reply() {
    for (std::string before = reply_head();; before.clear()) {
      std::optional<std::string_view> piece(std::in_place);
      if (!reply_.is_complete() && (before.empty() || reply_.has_buffered_bytes())) piece = co_await reply_.read_body();
      if (!piece) co_return false;
      if (is_reply_chunked_) append_chunk(before, std::exchange(*piece, {}));
      if (is_reply_chunked_ && reply_.is_complete()) before += kLastChunk;
      const bool is_written = co_await write_to_client(before, *piece);
      if (!is_written || reply_.is_complete()) co_return is_written;
      if (reply_.bytes_left() >= kLeastSplicedBytes && server_.socket() != nullptr) break;
    }
    const SpliceEnd end =
        co_await splice_bytes(*server_.socket(), client_.socket, reply_.bytes_left(), client_.on_traffic);
    co_return end == SpliceEnd::done;
  }

  Task<bool> write_to_client(std::string_view first, std::string_view second) {
    client_.on_traffic();
    if (reply_pacer_.is_due_after(first.size() + second.size())) co_await next_turn();
    const std::array<asio::const_buffer, 2> buffers{asio::buffer(first), asio::buffer(second)};
    error_code error;
    co_await asio::async_write(client_.socket, buffers, into(error));
    co_return !error;
  }

  const RelayClient& client_;
  ByteStream& server_;
  RelayOrder order_;
  MessageReader</*is_request=*/false> reply_;
  Pacer request_pacer_;
  Pacer reply_pacer_;
  bool is_sending_ = false;
  bool is_stopping_ = false;
  Condition sending_ended_;
  bool is_reply_chunked_ = false;
  bool keeps_alive_ = false;
};

}  // namespace

Task<RelayEnd> relay_request(const RelayClient& client, ByteStream& server, RelayOrder order) {
  Relay relay(client, server, std::move(order));
  co_return co_await relay.run();
}

}  // namespace sandfleet
