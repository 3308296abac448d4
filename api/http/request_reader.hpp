// This header includes Beast, which is slow to compile. Include it only from this folder's sources.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/http/socket.hpp"
// Keeps the order above.
#include <boost/beast/core/flat_buffer.hpp>

#include "async/pacing.hpp"
#include "async/task.hpp"
#include "core/outcome.hpp"
#include "net/bounded_parser.hpp"

namespace sandfleet {

// Reads one request after another from a socket, and parses each. A connection owns one reader for its whole life.
//
// The reader limits the size of the headers. The connection limits the body's size and the time, and so calls
// `parse_more` one step at a time. What the accessors return is valid until the next `begin_request`.
class RequestReader {
 public:
  explicit RequestReader(ClientSocket& socket) : socket_(socket) {}

  // Forgets the last request. Bytes of the next request that have arrived already are kept.
  void begin_request();

  // Parses the next piece of the request, reading from the socket if need be. Returns false if the client has gone.
  [[nodiscard]] Task<bool> parse_more();

  // Why the request must be refused, if the last `parse_more` found it malformed or too large to parse.
  [[nodiscard]] std::optional<Refusal> fault() const;

  [[nodiscard]] bool has_received_nothing() const { return (!parser_ || !parser_->got_some()) && buffer_.size() == 0; }
  [[nodiscard]] bool has_headers() const { return parser_->is_header_done(); }
  [[nodiscard]] bool is_complete() const { return parser_->is_done() || is_body_taken_; }

  [[nodiscard]] std::string_view method() const { return parser_->get().method_string(); }
  [[nodiscard]] std::string_view target() const { return parser_->get().target(); }
  [[nodiscard]] std::string_view header(std::string_view name) const { return parser_->get()[name]; }
  [[nodiscard]] const boost::beast::http::fields& fields() const { return parser_->get(); }
  [[nodiscard]] bool is_head() const { return parser_->get().method() == boost::beast::http::verb::head; }
  [[nodiscard]] bool is_http_1_0() const { return parser_->get().version() < 11; }
  [[nodiscard]] bool wants_keep_alive() const { return has_headers() && parser_->keep_alive(); }
  [[nodiscard]] bool expects_continue() const;
  [[nodiscard]] bool asks_for_websocket() const;

  // The body's length as the headers give it. Nothing for a chunked body.
  [[nodiscard]] std::optional<std::uint64_t> content_length() const;

  // What has been parsed of the body so far. The caller may take it away between two steps.
  [[nodiscard]] std::string& body() { return parser_->get().body(); }

  // Moves what the client has sent ahead, such as its next request, from the socket into the reader's buffer. Returns
  // false, and moves nothing, if the buffer would then be larger than a request's headers may be.
  [[nodiscard]] bool buffer_early_input();

  // For a caller who goes on to read the socket itself: what has been received and not parsed. If what it reads is the
  // rest of the body, it then calls `note_body_taken`.
  [[nodiscard]] bool has_unparsed_input() const { return buffer_.size() > 0; }
  [[nodiscard]] std::string take_unparsed_input();
  void note_body_taken() { is_body_taken_ = true; }

  // Asio reports the end of input to one read only, and a later read would wait for ever. So when another read on the
  // socket meets the end, its caller must tell the reader.
  void note_end_of_input() { has_input_ended_ = true; }
  [[nodiscard]] bool has_input_ended() const { return has_input_ended_; }

  // Reads and drops input until the socket is closed, at either end.
  [[nodiscard]] Task<> discard_input();

 private:
  Task<bool> read_more();

  ClientSocket& socket_;
  boost::beast::flat_buffer buffer_;  // Received, and not yet parsed.
  std::optional<BoundedParser</*is_request=*/true>> parser_;
  boost::system::error_code parse_error_;  // From the last step.
  Pacer pacer_;
  bool has_input_ended_ = false;
  bool is_body_taken_ = false;
};

}  // namespace sandfleet
