#pragma once

#include <memory>
#include <stop_token>

#include "backends/local/base.hpp"

namespace sandfleet {

// Makes a sandbox's cgroup, has `base` build the sandbox in it, and waits for its guest.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_local_sandbox(LocalHost& host,
                                                                                 std::shared_ptr<Base> base,
                                                                                 SandboxId id, const Template& spec,
                                                                                 std::stop_token stop);

}  // namespace sandfleet
