// Reading a sandbox's own network settings, for the native API and E2B's. These throw Refused, naming the field.
#pragma once

#include "api/common/fields.hpp"
#include "core/sandbox_network.hpp"

namespace sandfleet {

// `field` is where the client gave the entries.
void set_allowed(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field);
void set_denied(SandboxNetwork& network, std::vector<std::string> entries, std::string_view field);

// `headers` has a text for each header's name.
void add_credential(SandboxNetwork& network, const std::string& host, Fields headers, const std::string& field);

}  // namespace sandfleet
