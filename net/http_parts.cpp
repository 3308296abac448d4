#include "net/http_parts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/rfc7230.hpp>
#include <set>

namespace sandfleet {

std::vector<std::pair<std::string, std::string>> end_to_end_headers(const boost::beast::http::fields& fields) {
  using enum boost::beast::http::field;
  constexpr std::array kOwn{connection, content_length,    expect,  keep_alive, proxy_authorization, proxy_connection,
                            te,         transfer_encoding, trailer, upgrade};
  std::set<std::string_view, boost::beast::iless> listed;
  for (const auto token : boost::beast::http::token_list(fields[connection])) listed.insert(token);
  std::vector<std::pair<std::string, std::string>> headers;
  for (const auto& header : fields) {
    if (std::ranges::count(kOwn, header.name()) == 0 && !listed.contains(header.name_string()))
      headers.emplace_back(header.name_string(), header.value());
  }
  return headers;
}

void append_headers(std::string& head, const std::vector<std::pair<std::string, std::string>>& headers) {
  for (const auto& [name, value] : headers) fmt::format_to(std::back_inserter(head), "{}: {}\r\n", name, value);
}

std::string plain_reply(std::string_view status, std::string_view text, std::string_view more_head) {
  return fmt::format("HTTP/1.1 {}\r\n{}Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}\n",
                     status, more_head, text.size() + 1, text);
}

void append_chunk(std::string& out, std::string_view bytes) {
  if (!bytes.empty()) out.append(fmt::format("{:x}\r\n", bytes.size())).append(bytes).append("\r\n");
}

}  // namespace sandfleet
