#pragma once

#include <string>

namespace sandfleet {

// In the init container: a volume with a folder for each of the sandbox's writable ones.
inline constexpr const char* kScratchVolume = "/scratch";

// Differs between builds whose guests differ.
[[nodiscard]] const std::string& pod_files_digest();

// The init container's work: writes the guest's files and makes those folders. Throws on failure.
void write_pod_files();

}  // namespace sandfleet
