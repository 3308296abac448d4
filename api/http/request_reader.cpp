#include "api/http/request_reader.hpp"

#include "async/into.hpp"
#include "core/bytes.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;

constexpr std::uint32_t kMaxHeaderBytes = 16 * kKiB;
constexpr std::size_t kHeaderReadBytes = 2 * kKiB;  // Small, as every idle connection holds this much.
constexpr std::size_t kBodyReadBytes = 64 * kKiB;

}  // namespace

void RequestReader::begin_request() {
  parser_.emplace(kMaxHeaderBytes);
  parse_error_ = {};
  pacer_ = {};
  is_body_taken_ = false;
}

Task<bool> RequestReader::parse_more() {
  if (buffer_.size() == 0 || parse_error_ == http::error::need_more) {
    const bool has_read = co_await read_more();
    if (!has_read) co_return false;
  }
  const std::size_t parsed = parser_->parse(buffer_.data(), parse_error_);
  buffer_.consume(parsed);
  if (pacer_.is_due_after(parsed)) co_await next_turn();
  co_return true;
}

Task<bool> RequestReader::read_more() {
  if (has_input_ended_) co_return false;
  const bool is_in_body = has_headers();
  if (!is_in_body && buffer_.capacity() > kMaxHeaderBytes) buffer_.shrink_to_fit();
  boost::system::error_code error;
  const auto space = buffer_.prepare(is_in_body ? kBodyReadBytes : kHeaderReadBytes);
  buffer_.commit(co_await socket_.async_read_some(space, into(error)));
  co_return !error;
}

std::optional<Refusal> RequestReader::fault() const {
  if (!parse_error_) return std::nullopt;
  const bool needs_more = parse_error_ == http::error::need_more;
  // Beast sets no limit on a chunk's own header, so the size of the buffer is checked too.
  if (parse_error_ == http::error::header_limit || (needs_more && buffer_.size() > kMaxHeaderBytes))
    return Refusal{RefusalCode::headers_too_large, "the headers are larger than 16 KiB"};
  if (needs_more) return std::nullopt;
  if (parse_error_ == http::error::body_limit)
    return Refusal{RefusalCode::body_too_large, "the sizes of the body's chunks add up to more than 64 bits can hold"};
  return Refusal{RefusalCode::malformed_request, "not valid HTTP: " + parse_error_.message()};
}

bool RequestReader::expects_continue() const {
  return boost::beast::iequals(parser_->get()[http::field::expect], "100-continue");
}

bool RequestReader::asks_for_websocket() const {
  return parser_->upgrade() && is_complete() &&
         boost::beast::iequals(parser_->get()[http::field::upgrade], "websocket");
}

std::string RequestReader::take_unparsed_input() {
  std::string input(static_cast<const char*>(buffer_.data().data()), buffer_.size());
  buffer_.clear();
  return input;
}

std::optional<std::uint64_t> RequestReader::content_length() const {
  const boost::optional<std::uint64_t> length = parser_->content_length();
  return length ? std::optional(*length) : std::nullopt;
}

bool RequestReader::buffer_early_input() {
  boost::system::error_code error;
  const std::size_t waiting = socket_.available(error);
  if (buffer_.size() + waiting > kMaxHeaderBytes) return false;
  if (waiting > 0) buffer_.commit(socket_.read_some(buffer_.prepare(waiting), error));
  return true;
}

Task<> RequestReader::discard_input() {
  buffer_.clear();
  const auto space = buffer_.prepare(kBodyReadBytes);
  for (boost::system::error_code error; !error;) co_await socket_.async_read_some(space, into(error));
}

}  // namespace sandfleet
