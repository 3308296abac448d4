#pragma once

#include "backends/backend.hpp"
#include "backends/docker/engine.hpp"

namespace sandfleet {

// Creates and starts a container, and waits for its guest. `config` comes from `container_config`.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_container(Engine& engine, SandboxId id,
                                                                             const Template& spec,
                                                                             nlohmann::json config,
                                                                             std::stop_token stop);

// As Backend::adopt.
[[nodiscard]] std::unique_ptr<Sandbox> adopt_container(Engine& engine, SandboxId id, const Template& spec,
                                                       const std::string& handle, bool is_frozen);

}  // namespace sandfleet
