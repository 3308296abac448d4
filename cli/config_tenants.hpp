#pragma once

#include "cli/config.hpp"
#include "cli/config_table.hpp"

namespace sandfleet {

// Reads `[tenants]`, after the templates and the tools.
[[nodiscard]] TenantSettings read_tenants(ConfigTable table, const Config& config);

}  // namespace sandfleet
