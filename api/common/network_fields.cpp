#include "api/common/network_fields.hpp"

namespace sandfleet {
namespace {

constexpr std::size_t kMostHeaders = 16;

std::vector<std::string> checked_entries(std::vector<std::string> entries, std::string_view field) try {
  require_at_most(entries.size(), SandboxNetwork::kMostEntries, field, "entries");
  for (const std::string& entry : entries) require_at_most(entry.size(), 300, field, "bytes in an entry");
  std::ignore = EgressRules(entries);
  return entries;
} catch (const std::invalid_argument& error) {
  throw InvalidField(field, error.what());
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
  const auto [name, port] = parse_credential_host(host);
  for (const std::string& header : headers.names()) {
    auto& own = network.headers[credential_key(name, port)];
    check_credential_header(header, own[header] = headers.required(header));
    require_at_most(own.size(), kMostHeaders, field, "headers");
  }
  require_at_most(network.headers.size(), SandboxNetwork::kMostCredentials, field, "hosts");
} catch (const std::invalid_argument& error) {
  throw InvalidField(field, error.what());
}

}  // namespace sandfleet
