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

void append_chunk(std::string& out, std::string_view bytes) {
  if (!bytes.empty()) out.append(fmt::format("{:x}\r\n", bytes.size())).append(bytes).append("\r\n");
}

}  // namespace sandfleet
