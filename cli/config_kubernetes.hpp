#pragma once

#include "cli/config.hpp"
#include "cli/config_table.hpp"

namespace sandfleet {

// Its defaults are those of a daemon in a pod.
void read_kubernetes(ConfigTable table, Config& config);

}  // namespace sandfleet
