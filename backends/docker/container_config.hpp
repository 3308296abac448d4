#pragma once

#include <string>

#include "backends/docker/settings.hpp"
#include "core/template.hpp"

namespace sandfleet {

// The JSON that creates a sandbox's container, with the guest from `volume`.
[[nodiscard]] std::string container_config(const Template& spec, const DockerSettings& settings,
                                           const std::string& volume);

}  // namespace sandfleet
