#pragma once

#include <memory>
#include <stop_token>

#include "backends/local/worker_base.hpp"

namespace sandfleet {

// Has the worker build a sandbox with `base`, which must be ready, and waits for its guest.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_local_sandbox(std::shared_ptr<WorkerBase> base,
                                                                                 SandboxId id, const Template& spec,
                                                                                 std::stop_token stop);

// As Backend::adopt. The sandbox keeps `base` for as long as it lives.
[[nodiscard]] std::unique_ptr<Sandbox> adopt_local_sandbox(const Executor& executor,
                                                           std::shared_ptr<WorkerConnection> worker,
                                                           std::shared_ptr<const void> base, SandboxId id,
                                                           const WorkerInventory::Running& found, const Template& spec,
                                                           bool is_frozen);

}  // namespace sandfleet
