#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[backends]`, after the prices. It sets up every cloud, because the templates that say which are used come
// later.
void read_backends(ConfigTable table, Config& config);

// Reads `[backends.local]`, and returns its `sandbox_uid`.
[[nodiscard]] std::optional<uid_t> read_local(ConfigTable table);

// Removes the clouds that have no table in `[backends]` and that no template names.
void drop_unused_clouds(const ConfigTable& backends, Config& config);

// The isolation that a container runtime gives, going by its name.
[[nodiscard]] Isolation isolation_of_runtime(const std::string& runtime);
[[nodiscard]] std::string read_url(ConfigTable& table, std::string_view key, const std::string& usual);
// Reads the `isolation` of a backend or a template.
[[nodiscard]] Isolation read_isolation(ConfigTable& table, Isolation usual);

}  // namespace sandfleet
