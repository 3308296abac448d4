#include "api/common/network_fields.hpp"

#include <charconv>

#include "net/tls_stream.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostHeaders = 16;
constexpr std::size_t kMostDnsServers = 16;
constexpr std::size_t kMostPorts = 128;
constexpr std::size_t kMostLoginBytes = 255;  // SOCKS5 gives their lengths one byte.
constexpr std::size_t kMostPemBytes = 8192;

std::vector<std::string> checked_entries(std::vector<std::string> entries, std::string_view field) try {
  require_at_most(entries.size(), SandboxNetwork::kMostEntries, field, "entries");
  for (const std::string& entry : entries) require_at_most(entry.size(), 300, field, "bytes in an entry");
  std::ignore = EgressRules(entries);
  return entries;
} catch (const std::invalid_argument& error) {
  throw InvalidField(field, error.what());
}

// The key of a credential for one host, or for the names below a domain.
std::string own_credential_key(std::string_view host) {
  const bool is_wildcard = host.starts_with("*.");
  const auto [name, port] = parse_credential_host(host.substr(is_wildcard ? 2 : 0));
  if (!is_wildcard) return credential_key(name, port);
  // Anyone can get a name below a top-level domain, and would be sent the secret.
  if (name.find('.') == std::string::npos || parse_address(name))
    throw std::invalid_argument("a wildcard must be below a domain, as in *.example.com");
  return credential_key("*." + name, port);
}

// The refusal does not repeat `address`, into which a client may have put a password.
void set_address(SocksProxy& proxy, std::string_view address, std::string_view field) {
  const std::size_t colon = address.rfind(':');
  const std::string_view host = address.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  std::uint16_t port = 0;
  const bool is_number = std::from_chars(digits.begin(), digits.end(), port).ptr == digits.end();
  proxy.host = normal_host(host).value_or("");
  proxy.port = port;
  const bool is_unambiguous = host.starts_with('[') || host.find(':') == std::string_view::npos;
  require(proxy.is_set() && is_unambiguous && is_number && port != 0, field,
          "must be a host and a port, such as proxy.example.com:1080");
}

}  // namespace

void set_allowed(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field) {
  network.allow = checked_entries(std::move(entries), field);
}

// Whoever denies all of IPv4 means everything: also IPv6, and lookups.
void set_denied(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field) {
  network.deny = checked_entries(std::move(entries), field);
  if (std::ranges::count(network.deny, "0.0.0.0/0") > 0) network.denies_the_rest = true;
}

void add_credential(SandboxNetwork& network, const std::string& host, Fields headers, const std::string& field) try {
  const std::string key = own_credential_key(host);
  for (const std::string& header : headers.names()) {
    auto& own = network.headers[key];
    check_credential_header(header, own[header] = headers.required(header));
    require_at_most(own.size(), kMostHeaders, field, "headers");
  }
  require_at_most(network.headers.size(), SandboxNetwork::kMostCredentials, field, "hosts");
} catch (const std::invalid_argument& error) {
  throw InvalidField(field, error.what());
}

std::optional<std::vector<std::string>> dns_servers_in(Fields& fields, const std::string& name) {
  if (!fields.has(name)) return std::nullopt;
  std::vector<std::string> servers = fields.list(name);
  require_at_most(servers.size(), kMostDnsServers, fields.path_of(name), "entries");
  const auto is_ipv4 = [](const std::string& text) {
    return text.find_first_not_of("0123456789.") == std::string::npos && parse_address(text);
  };
  require(std::ranges::all_of(servers, is_ipv4), fields.path_of(name), "must be IPv4 addresses");
  return servers;
}

std::set<int> ports_in(Fields& fields, const std::string& name) {
  const nlohmann::json list = fields.take(name).value_or(nlohmann::json::array());
  const auto is_port = [](const nlohmann::json& item) {
    return item.is_number_integer() && item >= 1 && item <= 65'535;
  };
  require(list.is_array() && std::ranges::all_of(list, is_port), fields.path_of(name),
          "must be a list of numbers from 1 to 65535");
  require_at_most(list.size(), kMostPorts, fields.path_of(name), "ports");
  return list.get<std::set<int>>();
}

SocksProxy proxy_in(Fields& fields) {
  SocksProxy proxy{.username = fields.text("username").value_or(""), .password = fields.text("password").value_or("")};
  set_address(proxy, fields.required("address"), fields.path_of("address"));
  require_at_most(proxy.username.size(), kMostLoginBytes, fields.path_of("username"), "bytes");
  require_at_most(proxy.password.size(), kMostLoginBytes, fields.path_of("password"), "bytes");
  require(proxy.password.empty() || !proxy.username.empty(), fields.path_of("password"), "needs a username");
  return proxy;
}

void read_proxy_trust(SocksProxy& proxy, Fields& fields, const std::string& name_field,
                      const std::string& authorities_field) {
  const std::string name = fields.text(name_field).value_or("");
  proxy.tls_name = normal_host(name).value_or("");
  require(name.empty() || !proxy.tls_name.empty(), fields.path_of(name_field), "must be a host's name");
  require(name.empty() || proxy.has_tls, fields.path_of(name_field), "needs TLS to be on");

  proxy.tls_authorities = fields.text(authorities_field).value_or("");
  if (proxy.tls_authorities.empty()) return;
  const std::string field = fields.path_of(authorities_field);
  require(proxy.has_tls, field, "needs TLS to be on");
  require_at_most(proxy.tls_authorities.size(), kMostPemBytes, field, "bytes");
  try {
    std::ignore = trusting_only(proxy.tls_authorities);
  } catch (const std::invalid_argument& error) {
    throw InvalidField(field, error.what());
  }
}

}  // namespace sandfleet
