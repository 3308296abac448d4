#pragma once

#include "daemon/config/config.hpp"
#include "daemon/config/table.hpp"

namespace sandfleet {

// Its defaults are those of a daemon in a pod.
void read_kubernetes(ConfigTable table, Config& config);

}  // namespace sandfleet
