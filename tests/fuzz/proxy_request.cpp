// A request that is accepted names a host in its normal form, and the server is told of no other.
#include "net/proxy_request.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/egress_rules.hpp"
#include "tests/fuzz/target.hpp"

namespace sandfleet::test {

void fuzz(std::string_view bytes) {
  std::optional<ProxyRequest> request;
  try {
    request = parse_proxy_request(bytes);
  } catch (const std::invalid_argument&) {
    return;
  }
  if (!request) return;
  must_hold(request->port > 0 && request->port < 65'536 && normal_host(request->host) == request->host);
  if (request->is_tunnel) return must_hold(bytes.ends_with(request->for_server));

  std::string head = request->for_server.substr(0, request->for_server.find("\r\n\r\n"));
  std::ranges::transform(head, head.begin(), [](unsigned char c) { return std::tolower(c); });
  must_hold(head.find("\nhost:") != std::string::npos && head.find("\nhost:") == head.rfind("\nhost:"));
}

}  // namespace sandfleet::test
