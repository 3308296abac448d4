#include "api/ports/credentials.hpp"

#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>

#include "api/e2b/adapter.hpp"
#include "services/sandboxes/sandbox_service.hpp"

namespace sandfleet::ports {
namespace {

constexpr std::size_t kMostPassesTried = 4;  // A page on another port's host name can add cookies of our name.

std::vector<std::string> cookies_in(std::string_view header) {
  std::vector<std::string> cookies;
  boost::split(cookies, header, [](char letter) { return letter == ';'; });
  for (std::string& cookie : cookies) boost::trim(cookie);
  return cookies;
}

bool is_our_cookie(std::string_view cookie) { return cookie.substr(0, cookie.find('=')) == kPassName; }

// A browser sends the cookie also with what other sites' pages ask for.
bool is_from_another_site(const ApiState& api, const HttpExchange& exchange, const Address& address) {
  const std::string_view origin = exchange.header("Origin");
  if (origin.empty()) return false;
  const auto page = address_in_host(origin.substr(origin.rfind('/') + 1), api.sandbox_domain);
  return !page || page->sandbox != address.sandbox;
}

// Returns an Access without its sandbox, if the request has a token or a pass for the sandbox with that secret.
std::optional<Access> access_without_key(const ApiState& api, const HttpExchange& exchange, const Address& address,
                                         std::string_view link, const std::string& secret) {
  for (const std::string_view name : {e2b::kTrafficTokenHeader, e2b::kTokenHeader}) {
    if (exchange.header(name).empty()) continue;
    if (auto key_id = api.tokens.verify(exchange.header(name), secret)) return Access{.key_id = std::move(*key_id)};
  }
  if (address.way != Address::host_name) return std::nullopt;
  if (auto pass = verify_pass(api, link, secret, address.port)) return Access{{}, pass->key_id, pass, true};
  if (is_from_another_site(api, exchange, address)) return std::nullopt;
  std::size_t tried = 0;
  for (const std::string& cookie : cookies_in(exchange.header("Cookie"))) {
    if (!is_our_cookie(cookie) || ++tried > kMostPassesTried) continue;
    if (auto pass = verify_pass(api, cookie.substr(cookie.find('=') + 1), secret, address.port))
      return Access{{}, pass->key_id, pass};
  }
  return std::nullopt;
}

}  // namespace

Access find_access(const ApiState& api, const HttpExchange& exchange, const Address& address, std::string_view link) {
  if (address.way == Address::path || api.keys.identify(bearer_token(exchange))) {
    const Caller caller = authorise(api.keys, bearer_token(exchange), Route::run);
    return {api.sandboxes.find(address.sandbox, caller), caller.key_id};
  }
  const auto try_secret = [&](const std::string& secret) {
    return access_without_key(api, exchange, address, link, secret);
  };
  std::shared_ptr<LongLivedSandbox> sandbox = api.sandboxes.find_any(
      address.sandbox, [&](const std::string& secret) { return try_secret(secret).has_value(); });
  if (std::optional<Access> access = try_secret(sandbox->identity().secret)) {
    access->sandbox = std::move(sandbox);
    return std::move(*access);
  }
  if (!sandbox->options().has_public_ports) {
    throw Refused(RefusalCode::forbidden,
                  "this port is private: open a link to it that has not expired, or send the sandbox's token as "
                  "E2B-Traffic-Access-Token");
  }
  if (kind_of(sandbox->spec().backend).has_providers_servers) {
    throw Refused(RefusalCode::forbidden,
                  "this sandbox's ports cannot be public, as its provider has servers of its own on them: use a link");
  }
  return {std::move(sandbox)};
}

void remove_credentials(const ApiState& api, HttpHeaders& headers) {
  for (auto& [name, value] : headers) {
    if (!boost::iequals(name, "Cookie")) continue;
    std::vector<std::string> cookies = cookies_in(value);
    if (std::erase_if(cookies, is_our_cookie) > 0) value = fmt::format("{}", fmt::join(cookies, "; "));
  }
  // The server may use these names for credentials of its own.
  std::erase_if(headers, [&api](const auto& header) {
    const auto& [name, value] = header;
    if (boost::iequals(name, "Cookie")) return value.empty();
    if (boost::iequals(name, e2b::kTokenHeader)) return api.tokens.may_be_token(value);
    if (boost::iequals(name, "Authorization") || boost::iequals(name, "X-API-Key"))
      return api.keys.identify(value.substr(value.rfind(' ') + 1)).has_value() || api.keys.identify(value).has_value();
    if (boost::iequals(name, "Referer")) return value.find(kPassName) != std::string::npos;
    return boost::iequals(name, e2b::kTrafficTokenHeader);
  });
}

}  // namespace sandfleet::ports
