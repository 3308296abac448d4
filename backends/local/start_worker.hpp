#pragma once

#include <string>

namespace sandfleet {

// Runs `sandfleet worker --detach` from this program's own file, and blocks until that worker listens. Throws with what
// the worker printed if it cannot start.
void start_worker(const std::string& data_folder);

}  // namespace sandfleet
