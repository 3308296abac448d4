#pragma once

#include <memory>

#include "backends/local/worker_connection.hpp"
#include "backends/usage_monitor.hpp"

namespace sandfleet {

// Measures a local sandbox by asking its worker.
[[nodiscard]] std::shared_ptr<UsageMonitor> make_worker_monitor(std::shared_ptr<WorkerConnection> worker, SandboxId id);

}  // namespace sandfleet
