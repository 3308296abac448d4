#include "api/ports/headers.hpp"

#include <boost/algorithm/string.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

#include "api/e2b/adapter.hpp"

namespace sandfleet::ports {
namespace {

void remove_all(HttpHeaders& headers, std::initializer_list<std::string_view> names) {
  std::erase_if(headers, [names](const auto& header) {
    return std::ranges::any_of(names, [&header](std::string_view name) { return boost::iequals(header.first, name); });
  });
}

// The path and query that a redirect leads to, if that is on the same server. No client may read the result as another
// host, or as a way out of the path's prefix.
std::optional<std::string> own_target_of(const Address& address, const std::string& scheme,
                                         const std::string& location) {
  const std::string own = scheme + "://localhost:" + std::to_string(address.port);
  const std::string asked = own + address.target.substr(0, address.target.find('?'));
  const auto base = boost::urls::parse_uri(asked);
  const auto reference = boost::urls::parse_uri_reference(location);
  boost::urls::url url;
  if (!reference || !boost::urls::resolve(base ? *base : boost::urls::url_view(own), *reference, url))
    return std::nullopt;
  const bool is_own = url.scheme() == scheme && url.port_number() == address.port &&
                      (url.host() == "localhost" || url.host() == "127.0.0.1");
  const std::string path = url.path();
  if (!is_own || path.starts_with("//") || (path + '/').find("/../") != std::string::npos) return std::nullopt;
  return (path.empty() ? "/" : "") + std::string(url.encoded_resource());
}

// A client follows a redirect within the API's origin with its key. So a sandbox could make it call the API.
void confine_redirects(const Address& address, const std::string& scheme, HttpHeaders& headers) {
  for (auto& [name, value] : headers) {
    if (!boost::iequals(name, "Location")) continue;
    if (const std::optional<std::string> target = own_target_of(address, scheme, value)) {
      value = address.prefix + *target;
    } else {
      name = "Sandbox-Location";
    }
  }
}

}  // namespace

void edit_request_headers(const Address& address, const SandboxDomain& domain, const std::string& host_header,
                          HttpHeaders& headers) {
  const std::string port = std::to_string(address.port);
  const bool has_own_origin = address.way == Address::host_name;
  const std::string own_host = domain.host_of(address.sandbox, address.port);
  remove_all(headers, {"Host", "X-Forwarded-Host", "X-Forwarded-Proto", e2b::kIdHeader, e2b::kPortHeader});
  std::string host = has_own_origin ? own_host : "localhost:" + port;
  if (!host_header.empty()) host = boost::replace_all_copy(host_header, "${PORT}", port);
  headers.emplace(headers.begin(), "Host", std::move(host));
  if (has_own_origin) {
    headers.emplace_back("X-Forwarded-Host", own_host);
    headers.emplace_back("X-Forwarded-Proto", domain.is_https ? "https" : "http");
    return;
  }
  remove_all(headers, {"Cookie"});  // These are the API's, such as those of a sign-in in front of it.
}

void edit_reply_headers(const Address& address, bool server_has_tls, HttpHeaders& headers) {
  // The first is an order to an nginx in front of the daemon. The others reach beyond the server's own origin.
  remove_all(headers, {"X-Accel-Redirect", "Alt-Svc", "Clear-Site-Data"});
  if (address.way == Address::host_name) return;
  remove_all(headers,
             {"Set-Cookie", "Strict-Transport-Security", "Service-Worker-Allowed", "Refresh", "NEL", "Report-To",
              "Cache-Control", "CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires", "X-Content-Type-Options"});
  confine_redirects(address, server_has_tls ? "https" : "http", headers);
  // A page gets an origin that equals no other, and runs no script. No cache may take the reply for the API's.
  headers.insert(
      headers.end(),
      {{"Content-Security-Policy", "sandbox"}, {"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
}

}  // namespace sandfleet::ports
