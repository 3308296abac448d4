#include "api/ports/address.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>

#include "api/e2b/adapter.hpp"

namespace sandfleet::ports {
namespace {

int port_in(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end() ? port : 0;
}

// Removes the text up to `end` or its own end, and returns it.
std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(taken.size());
  return taken;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<Address> address_in_path(std::string_view path) {
  std::string_view rest = path;
  if (!take_prefix(rest, "/v1/sandboxes/")) return std::nullopt;
  const std::string_view sandbox = take_until(rest, '/');
  if (!take_prefix(rest, "/ports/")) return std::nullopt;
  const int port = port_in(take_until(rest, '/'));
  return Address{.sandbox = std::string(sandbox),
                 .port = port,
                 .target = rest.empty() ? "/" : std::string(rest),
                 .prefix = std::string(path.substr(0, path.size() - rest.size()))};
}

std::optional<Address> address_in_headers(const HttpExchange& exchange) {
  const std::string_view sandbox = exchange.header(e2b::kIdHeader);
  if (sandbox.empty() || exchange.header(e2b::kPortHeader).empty()) return std::nullopt;
  return Address{Address::headers, std::string(sandbox), port_in(exchange.header(e2b::kPortHeader))};
}

}  // namespace

std::optional<Address> address_in_host(std::string_view host, const SandboxDomain& domain) {
  if (host.find('-') == std::string_view::npos) return std::nullopt;
  const std::string lower = boost::to_lower_copy(std::string(take_until(host, ':')));
  std::string_view rest = lower;
  const int port = port_in(take_until(rest, '-'));
  if (port == 0 || !take_prefix(rest, "-")) return std::nullopt;
  const std::string_view sandbox = take_until(rest, '.');
  if (rest.ends_with('.')) rest.remove_suffix(1);
  if (!take_prefix(rest, ".") || rest != domain.name) return std::nullopt;
  return Address{Address::host_name, std::string(sandbox), port};
}

std::optional<Address> address_of(const HttpExchange& exchange, const SandboxDomain& domain) {
  std::optional<Address> address = address_in_host(exchange.header("Host"), domain);
  if (!address) address = address_in_headers(exchange);
  if (address) address->target = exchange.path();
  if (!address || address->port == e2b::kEnvdPort || address->port == e2b::kInterpreterPort)
    address = address_in_path(exchange.path());
  if (address && !exchange.query().empty()) address->target.append("?").append(exchange.query());
  return address;
}

}  // namespace sandfleet::ports
