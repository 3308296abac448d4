#include "net/message_reader.hpp"

namespace sandfleet {
namespace {

constexpr int kMostInterimReplies = 16;
constexpr unsigned kSwitchingProtocols = 101;

}  // namespace

template <bool is_request>
unsigned MessageReader<is_request>::status() const {
  if constexpr (!is_request) return head().result_int();
  return 200;
}

template <bool is_request>
Task<std::string> MessageReader<is_request>::read_head(bool is_reply_to_head) {
  for (int replies = 0; replies <= kMostInterimReplies; ++replies) {
    parser_.emplace(kMostHeadBytes);
    if constexpr (!is_request) parser_->skip(is_reply_to_head);
    while (!parser_->is_header_done()) {
      std::string fault = co_await parse_more();
      if (!fault.empty()) co_return fault;
    }
    if (status() < 200 && status() != kSwitchingProtocols) continue;
    is_complete_ = parser_->is_done() && status() != kSwitchingProtocols;
    bytes_left_ = is_complete_ ? 0 : content_length().value_or(0);
    parser_->eager(true);
    co_return std::string();
  }
  co_return "it sends only interim replies";
}

template <bool is_request>
std::optional<std::uint64_t> MessageReader<is_request>::content_length() const {
  const boost::optional<std::uint64_t> length = parser_->content_length();
  return length && status() != kSwitchingProtocols ? std::optional(*length) : std::nullopt;
}

template <bool is_request>
void MessageReader<is_request>::keep_for_later(std::string_view bytes) {
  buffer_.commit(asio::buffer_copy(buffer_.prepare(bytes.size()), asio::buffer(bytes)));
}

template <bool is_request>
Task<std::string> MessageReader<is_request>::parse_more() {
  if (!has_buffered_bytes()) {
    // Beast sets no limit on a chunk's own header.
    if (buffer_.size() > kMostHeadBytes) co_return "its headers are larger than 64 KiB";
    const std::optional<std::string_view> bytes = co_await peer_.read();
    if (!bytes || bytes->empty()) co_return "it closed the connection";
    keep_for_later(*bytes);
  }
  boost::system::error_code error;
  buffer_.consume(parser_->parse(buffer_.data(), error));
  needs_more_ = error == boost::beast::http::error::need_more;
  if (error && !needs_more_) co_return "it is not valid HTTP: " + error.message();
  co_return std::string();
}

template <bool is_request>
Task<std::optional<std::string_view>> MessageReader<is_request>::read_body() {
  if (!parser_->chunked() || parser_->is_done()) co_return co_await read_unparsed();
  std::string& body = parser_->get().body();
  body.clear();
  const std::string fault = co_await parse_more();
  if (!fault.empty()) co_return std::nullopt;
  is_complete_ = parser_->is_done();
  co_return body;
}

// Only a chunked body needs the parser, and its two copies.
template <bool is_request>
Task<std::optional<std::string_view>> MessageReader<is_request>::read_unparsed() {
  std::optional<std::string_view> bytes(std::in_place, static_cast<const char*>(buffer_.data().data()), buffer_.size());
  const bool is_buffered = !bytes->empty();
  buffer_.consume(content_length() ? bytes_left_ : buffer_.size());  // Its memory stays as it is.
  if (!is_buffered) bytes = co_await peer_.read();
  if (!bytes || !content_length()) {
    is_complete_ = bytes && bytes->empty();
    co_return bytes;
  }
  if (bytes->empty()) co_return std::nullopt;
  if (!is_buffered && bytes->size() > bytes_left_) keep_for_later(bytes->substr(bytes_left_));
  bytes = bytes->substr(0, bytes_left_);
  bytes_left_ -= bytes->size();
  is_complete_ = bytes_left_ == 0;
  co_return bytes;
}

template class MessageReader<true>;
template class MessageReader<false>;

}  // namespace sandfleet
