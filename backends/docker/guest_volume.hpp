#pragma once

#include "backends/docker/engine.hpp"

namespace sandfleet {

// Makes a volume with the guest's files. The engine fills one only through a container, which needs some `image`.
[[nodiscard]] Task<> make_guest_volume(Engine& engine, std::string name, std::string image);

}  // namespace sandfleet
