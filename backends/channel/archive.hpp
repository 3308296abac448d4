#pragma once

#include <string>

namespace sandfleet {

// The guest's payload as a gzipped tar file, for a sandbox that cannot mount it.
[[nodiscard]] const std::string& guest_archive();

}  // namespace sandfleet
