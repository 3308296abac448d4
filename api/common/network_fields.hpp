// Reading a sandbox's own network settings, for the native API and E2B's. These throw Refused, naming the field.
#pragma once

#include <set>

#include "api/common/fields.hpp"
#include "core/sandbox_network.hpp"

namespace sandfleet {

// `field` is where the client gave the entries.
void set_allowed(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field);
void set_denied(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field);

// `headers` has a text for each header's name.
void add_credential(SandboxNetwork& network, const std::string& host, Fields headers, const std::string& field);

// These take the field `name`, which may be absent.
[[nodiscard]] std::optional<std::vector<std::string>> dns_servers_in(Fields& fields, const std::string& name);
[[nodiscard]] std::set<int> ports_in(Fields& fields, const std::string& name);

// Takes `address`, `username` and `password`.
[[nodiscard]] SocksProxy proxy_in(Fields& fields);
// Takes the two optional fields that say how the proxy's certificate is verified. Set `has_tls` first.
void read_proxy_trust(SocksProxy& proxy, Fields& fields, const std::string& name_field,
                      const std::string& authorities_field);

}  // namespace sandfleet
