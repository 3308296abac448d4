#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Reads `[backends.kubernetes]`. The defaults suit a daemon that runs in a pod of that cluster.
void read_kubernetes(ConfigTable table, Config& config);

}  // namespace sandfleet
