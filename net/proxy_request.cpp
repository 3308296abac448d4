#include "net/proxy_request.hpp"

#include <fmt/format.h>

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/url/authority_view.hpp>

#include "core/egress_rules.hpp"

namespace sandfleet {
namespace {

namespace http = boost::beast::http;

ProxyRequest to_authority(std::string_view text, int usual_port) {
  const auto authority = boost::urls::parse_authority({text.data(), text.size()});
  const auto host = authority ? normal_host(std::string(authority->encoded_host())) : std::nullopt;
  const int port = authority && authority->has_port() ? authority->port_number() : usual_port;
  if (!host || port == 0 || authority->has_userinfo()) throw std::invalid_argument("it names no valid host and port");
  return {*host, port};
}

}  // namespace

std::optional<ProxyRequest> parse_proxy_request(std::string_view bytes) {
  http::request_parser<http::empty_body> parser;
  parser.header_limit(kMostProxyHeadBytes);
  parser.body_limit(std::numeric_limits<std::uint64_t>::max());
  boost::system::error_code error;
  const std::size_t head_bytes = parser.put(boost::asio::buffer(bytes), error);
  if (error == http::error::need_more) return std::nullopt;
  if (error) throw std::invalid_argument(error.message());

  const auto& head = parser.get();
  std::string_view target = head.target();
  if (head.method() == http::verb::connect) {
    ProxyRequest request = to_authority(target, 0);
    request.is_tunnel = true;
    request.for_server = bytes.substr(head_bytes);
    return request;
  }

  constexpr std::string_view kScheme = "http://";
  if (!target.starts_with(kScheme)) throw std::invalid_argument("this is a proxy: ask for an http:// URL, or CONNECT");
  target.remove_prefix(kScheme.size());
  const std::string_view authority = target.substr(0, target.find_first_of("/?"));
  const std::string_view path = target.substr(authority.size());
  ProxyRequest request = to_authority(authority, 80);
  // A connection serves one request, because the client's next one may be for another host.
  auto out = std::back_inserter(request.for_server);
  fmt::format_to(out, "{} {}{} HTTP/1.{}\r\nHost: {}\r\nConnection: close\r\n", std::string_view(head.method_string()),
                 path.starts_with('/') ? "" : "/", path, head.version() % 10, authority);
  for (const auto& field : head) {
    using enum http::field;
    constexpr std::array kOurs{host, connection, keep_alive, proxy_connection, proxy_authorization};
    if (std::ranges::count(kOurs, field.name()) > 0) continue;
    fmt::format_to(out, "{}: {}\r\n", std::string_view(field.name_string()), std::string_view(field.value()));
  }
  request.for_server.append("\r\n").append(bytes.substr(head_bytes));
  return request;
}

}  // namespace sandfleet
