#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/bytes.hpp"
#include "core/time.hpp"

namespace sandfleet {

inline constexpr std::size_t kMostLayers = 128;

// The config's table `[images]`, which docs/images.md describes.
struct ImageSettings {
  std::int64_t most_bytes = 32 * kGiB;                // Of one image's layers together, unpacked.
  std::string name_of_most_bytes = "images.max_mib";  // For messages.
  std::int64_t most_files = 2'000'000;
  std::int64_t unused_bytes = 10 * kGiB;  // What the layers that only unused images have may take on disk.
  Duration build_timeout = std::chrono::hours(1);
  std::vector<std::string> registries{"docker.io", "ghcr.io", "quay.io"};  // Those that a tenant's build may name.
  int most_builds = 4;                                                     // Of tenants, running at one time.
};

}  // namespace sandfleet
