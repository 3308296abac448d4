// This header includes Beast, which is slow to compile.
#pragma once

#include "async/byte_stream.hpp"
#include "net/bounded_parser.hpp"
// Keeps the order above.
#include <boost/beast/core/flat_buffer.hpp>

namespace sandfleet {

// Reads one message after another from a peer that is not trusted: its head, and then its body a piece at a time.
template <bool is_request>
class MessageReader {
 public:
  static constexpr std::uint32_t kMostHeadBytes = 64 * 1024;

  explicit MessageReader(ByteStream& peer) : peer_(peer) {}

  // Skips replies such as `100 Continue`. Returns why there is no valid message, or an empty string.
  [[nodiscard]] Task<std::string> read_head(bool is_reply_to_head = false);

  [[nodiscard]] const boost::beast::http::header<is_request>& head() const { return parser_->get(); }
  [[nodiscard]] bool keeps_alive() const { return parser_->keep_alive(); }
  // As the head gives it, even if no body follows.
  [[nodiscard]] std::optional<std::uint64_t> content_length() const;
  [[nodiscard]] bool is_complete() const { return is_complete_; }
  // Whether `read_body` has something to work on without waiting for the peer.
  [[nodiscard]] bool has_buffered_bytes() const { return buffer_.size() > 0 && !needs_more_; }
  // What is left of a body with a `content_length`.
  [[nodiscard]] std::uint64_t bytes_left() const { return bytes_left_; }

  // The next piece, which may be empty, and is valid until the next call. Nothing if the body is cut short or garbled.
  // After `101 Switching Protocols` the body is all that the server sends.
  [[nodiscard]] Task<std::optional<std::string_view>> read_body();

 private:
  [[nodiscard]] unsigned status() const;  // 200 for a request.
  void keep_for_later(std::string_view bytes);
  // Returns why nothing more can be parsed, or an empty string.
  [[nodiscard]] Task<std::string> parse_more();
  [[nodiscard]] Task<std::optional<std::string_view>> read_unparsed();

  ByteStream& peer_;
  boost::beast::flat_buffer buffer_;
  std::optional<BoundedParser<is_request>> parser_;
  std::uint64_t bytes_left_ = 0;
  bool needs_more_ = false;
  bool is_complete_ = false;
};

extern template class MessageReader<true>;
extern template class MessageReader<false>;

}  // namespace sandfleet
