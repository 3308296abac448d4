#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[backends]`, after the prices. It sets up every cloud, as the templates have yet to be read.
void read_backends(ConfigTable table, Config& config);

void drop_unused_clouds(const ConfigTable& backends, Config& config);

// The `isolation` of a backend or a template.
[[nodiscard]] Isolation isolation_of_runtime(const std::string& runtime);
[[nodiscard]] std::string read_url(ConfigTable& table, std::string_view key, const std::string& usual);
[[nodiscard]] Isolation read_isolation(ConfigTable& table, Isolation usual);

}  // namespace sandfleet
