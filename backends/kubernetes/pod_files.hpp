// The work of a pod's init container, which runs `sandfleet pod-init` to put the guest into the pod.
#pragma once

#include <string>

namespace sandfleet {

// Where the init container mounts the volume that holds the sandbox's writable folders.
inline constexpr const char* kScratchVolume = "/scratch";

// A digest of the guest's files, by which the init container checks that it has the same guest as the daemon.
[[nodiscard]] const std::string& pod_files_digest();

// Writes the guest's files, and makes the writable folders in kScratchVolume. Throws on failure.
void write_pod_files();

}  // namespace sandfleet
