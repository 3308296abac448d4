#include "cli/bench/target.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>

namespace sandfleet::bench {

Target parse_target(const std::string& url, const std::string& key) {
  const auto bad_url = [&] {
    return std::runtime_error(fmt::format("bench needs a URL of the form http://HOST:PORT, not \"{}\"", url));
  };
  constexpr std::string_view kScheme = "http://";
  if (!url.starts_with(kScheme) || url.find_first_of(" \r\n?#@") != std::string::npos) throw bad_url();
  if (key.find_first_of("\r\n") != std::string::npos) throw std::runtime_error("the API key holds a line break");

  const std::string rest = url.substr(kScheme.size(), url.find_last_not_of('/') + 1 - kScheme.size());
  const std::string authority = rest.substr(0, rest.find('/'));
  const std::size_t colon = authority.ends_with(']') ? std::string::npos : authority.rfind(':');
  std::string host = authority.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string port = colon == std::string::npos ? "80" : authority.substr(colon + 1);
  const bool numeric = !port.empty() && port.size() <= 5 && port.find_first_not_of("0123456789") == std::string::npos;
  if (host.empty() || !numeric || std::stoi(port) > 65535) throw bad_url();
  return {.host = host, .port = port, .authority = authority, .prefix = rest.substr(authority.size()), .key = key};
}

std::string serialise_request(const Target& target, const Program& program) {
  const std::string body = request_body(program);
  return fmt::format(
      "POST {}/v1/runs HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      target.prefix, target.authority, target.key, body.size(), body);
}

}  // namespace sandfleet::bench
