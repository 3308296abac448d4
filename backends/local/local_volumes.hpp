#pragma once

#include <memory>

#include "backends/local/worker_link.hpp"
#include "backends/volume_disks.hpp"

namespace sandfleet {

// The volumes that the worker holds on this machine. `worker` must be open, and outlive the result.
[[nodiscard]] std::unique_ptr<VolumeDisks> make_local_volumes(const Executor& executor, Clock& clock,
                                                              WorkerLink& worker);

// Throws Refused if the worker is from before volumes.
void check_knows_volumes(const WorkerConnection& worker);

}  // namespace sandfleet
