#pragma once

#include "backends/docker/engine.hpp"
#include "core/template.hpp"

namespace sandfleet {

// The body of the call that creates a sandbox's container. `volume` has the guest in it, and `image_volumes` are the
// folders that the image declares as volumes.
[[nodiscard]] nlohmann::json container_config(const Template& spec, const Engine& engine, const std::string& volume,
                                              const std::vector<std::string>& image_volumes);

// Throws if the container, as `inspected`, lacks a limit that `config` asked for. An engine drops any limit that its
// host cannot enforce, with only a warning.
void check_limits_kept(const nlohmann::json& config, const nlohmann::json& inspected);

}  // namespace sandfleet
