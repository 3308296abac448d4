#include "net/egress_context.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include "net/outbound.hpp"
#include "net/tls_stream.hpp"

namespace sandfleet {
namespace {

std::shared_ptr<const ProxyInUse> take_into_use(const SocksProxy& proxy) {
  if (!proxy.is_set()) return nullptr;
  TlsContext trust;
  if (proxy.has_tls)
    trust = proxy.tls_authorities.empty() ? trusting_the_hosts_authorities() : trusting_only(proxy.tls_authorities);
  return std::make_shared<ProxyInUse>(ProxyInUse{proxy, std::move(trust)});
}

// The credential for the host itself, or else the one for the nearest domain above it, such as *.example.com.
const Credential* best_match(const Credentials& all, const std::string& host, int port) {
  auto found = all.find(credential_key(host, port));
  std::size_t dot = parse_address(host) ? std::string::npos : host.find('.');
  for (; found == all.end() && dot != std::string::npos; dot = host.find('.', dot + 1))
    found = all.find(credential_key('*' + host.substr(dot), port));
  return found == all.end() ? nullptr : &found->second;
}

}  // namespace

void EgressContext::set_route(NetworkFilter next_filter, const SocksProxy& next_proxy) {
  filter = std::move(next_filter);
  if (next_proxy != (proxy ? proxy->settings : SocksProxy())) proxy = take_into_use(next_proxy);
  for (Outbound* connection : connections) connection->close_if_outdated();
}

std::optional<Credential> EgressContext::find_credential(const std::string& host, int port) const {
  const Template* spec = credentials.current_template ? credentials.current_template() : nullptr;
  if (spec == nullptr || !spec->credentials || !spec->fault.empty()) return std::nullopt;
  // A tenant's proxy could lead the operator's credential to another port or server that has the host's certificate.
  const Credential* const templates = proxy ? nullptr : best_match(*spec->credentials, host, port);
  std::optional<Credential> merged;
  for (const Credential* found : {templates, best_match(own_credentials, host, port)}) {
    if (found == nullptr) continue;
    if (!merged) merged.emplace();
    for (const auto& header : found->headers) {
      const auto has_its_name = [&header](const auto& other) { return boost::iequals(other.first, header.first); };
      if (std::ranges::none_of(merged->headers, has_its_name)) merged->headers.insert(header);
    }
    merged->masked.insert(merged->masked.end(), found->masked.begin(), found->masked.end());
  }
  return merged;
}

}  // namespace sandfleet
