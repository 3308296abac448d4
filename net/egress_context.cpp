#include "net/egress_context.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include "net/outbound.hpp"

namespace sandfleet {

void EgressContext::set_filter(NetworkFilter next) {
  filter = std::move(next);
  for (Outbound* connection : connections) connection->close_if_filtered();
}

std::optional<Credential> EgressContext::find_credential(const std::string& host, int port) const {
  const Template* spec = credentials.current_template ? credentials.current_template() : nullptr;
  if (spec == nullptr || !spec->credentials || !spec->fault.empty()) return std::nullopt;
  std::optional<Credential> merged;
  for (const Credentials* each : {&*spec->credentials, &own_credentials}) {
    const auto found = each->find(credential_key(host, port));
    if (found == each->end()) continue;
    if (!merged) merged.emplace();
    for (const auto& header : found->second.headers) {
      const auto has_its_name = [&header](const auto& other) { return boost::iequals(other.first, header.first); };
      if (std::ranges::none_of(merged->headers, has_its_name)) merged->headers.insert(header);
    }
    merged->masked.insert(merged->masked.end(), found->second.masked.begin(), found->second.masked.end());
  }
  return merged;
}

}  // namespace sandfleet
