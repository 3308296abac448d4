#pragma once

#include <string>

namespace sandfleet {

// The files of `guest_payload` as a gzipped tar file, for a sandbox that cannot mount them.
[[nodiscard]] const std::string& guest_archive();

}  // namespace sandfleet
