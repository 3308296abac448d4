#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[tenants]`, after the templates and the tools.
[[nodiscard]] TenantSettings read_tenants(ConfigTable table, const Config& config);

}  // namespace sandfleet
