#pragma once

#include "async/clock.hpp"
#include "backends/backend.hpp"
#include "backends/docker/settings.hpp"

namespace sandfleet {

// The backend that runs each sandbox as a Docker or Podman container. It does not call the engine until a template
// needs it, unless the last daemon left containers.
[[nodiscard]] std::unique_ptr<Backend> make_docker_backend(const Executor& executor, Clock& clock,
                                                           DockerSettings settings);

}  // namespace sandfleet
