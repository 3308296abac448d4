#pragma once

#include <string>

#include "daemon/config/config.hpp"

namespace sandfleet {

// Checks the host folders that templates mount, and puts each source in its canonical form. Throws if a source is,
// holds or links to something that no sandbox may have.
//
// A sandbox may have put such a thing inside a writable mount. Finding one there therefore only makes the template
// unavailable.
void check_mounts(Config& config, const std::string& data_folder);

}  // namespace sandfleet
