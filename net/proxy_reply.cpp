#include "net/proxy_reply.hpp"

#include <fmt/format.h>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <utility>

#include "net/proxy_request.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;

std::string with_connection_close(const http::response<http::empty_body>& head) {
  std::string text = fmt::format("HTTP/1.{} {} {}\r\nConnection: close\r\n", head.version() % 10, head.result_int(),
                                 std::string_view(head.reason()));
  for (const auto& field : head) {
    if (field.name() == http::field::connection || field.name() == http::field::keep_alive) continue;
    text += fmt::format("{}: {}\r\n", std::string_view(field.name_string()), std::string_view(field.value()));
  }
  return text + "\r\n";
}

}  // namespace

std::string ReplyRewriter::take(std::string_view bytes) {
  if (is_past_head_) return std::string(bytes);
  const std::size_t searched = held_.size() - std::min<std::size_t>(held_.size(), 2);
  held_ += bytes;
  // Parsing again after every byte would take quadratic time.
  const bool has_empty_line =
      held_.find("\n\r\n", searched) != std::string::npos || held_.find("\n\n", searched) != std::string::npos;
  if (!has_empty_line && held_.size() < kMostProxyHeadBytes) return {};

  std::string passed;
  while (!is_past_head_) {
    http::response_parser<http::empty_body> parser;
    parser.header_limit(kMostProxyHeadBytes);
    parser.body_limit(std::numeric_limits<std::uint64_t>::max());
    boost::system::error_code error;
    const std::size_t head_bytes = parser.put(boost::asio::buffer(held_), error);
    if (error == http::error::need_more && held_.find("\n\n") == std::string::npos) return passed;
    if (error) break;  // The client may understand the reply all the same.
    if (parser.get().result() == http::status::switching_protocols) break;
    // A reply such as `100 Continue` comes before the real one.
    is_past_head_ = parser.get().result_int() >= 200;
    passed += is_past_head_ ? with_connection_close(parser.get()) : held_.substr(0, head_bytes);
    held_.erase(0, head_bytes);
  }
  is_past_head_ = true;
  return passed + std::exchange(held_, {});
}

}  // namespace sandfleet
