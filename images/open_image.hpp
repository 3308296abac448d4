#pragma once

#include <string>
#include <vector>

#include "os/unique_fd.hpp"

namespace sandfleet {

// An image in a store, which is not collected while this object lasts. The bases and sandboxes that use it share it.
struct OpenImage {
  UniqueFd lock;
  std::vector<std::string> layers;  // Folders in overlayfs's format, with owners from 0 to 65535. The top one is first.
};

// The store's name in the folder of a worker with root. Only root can write there, so the worker trusts its layout.
inline constexpr const char* kImageStore = "images";

// `id` comes from a daemon, and is not trusted. Throws the cause if the store has no such image.
[[nodiscard]] OpenImage open_image(const std::string& store, const std::string& id);

}  // namespace sandfleet
