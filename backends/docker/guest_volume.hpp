#pragma once

#include "backends/docker/engine.hpp"

namespace sandfleet {

// Makes a volume with the guest's files. The engine can fill a volume only through a container, so any local `image` is
// needed for a container that never starts.
[[nodiscard]] Task<> make_guest_volume(Engine& engine, std::string name, std::string image);

}  // namespace sandfleet
