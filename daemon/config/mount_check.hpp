#pragma once

#include <string>

#include "daemon/config/config.hpp"

namespace sandfleet {

// Puts each mount's source in its canonical form. Throws if one is, holds or links to what no sandbox may have.
// What is found inside a writable one may be a sandbox's doing, so that only makes its template unavailable.
void check_mounts(Config& config, const std::string& data_folder);

}  // namespace sandfleet
