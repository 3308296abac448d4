// What each part of the daemon is told, from the config and from what the machine allows.
#pragma once

#include "api/http/server.hpp"
#include "backends/local/worker_link.hpp"
#include "daemon/config/config.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

// Makes this machine the host that placement and plans weigh, unless the config describes another: one in `[prices]`,
// or one with more memory than this machine has.
[[nodiscard]] Config on_this_machine(Config config);

[[nodiscard]] HostSettings host_settings(const Config& config);
[[nodiscard]] HttpLimits http_limits(const Config& config, const HostSettings& host);
[[nodiscard]] LedgerSettings ledger_settings(const Config& config, std::string path, const HostSettings& host);
[[nodiscard]] WorkerLink::Options worker_options(const Config& config, std::string data_folder,
                                                 const HostSettings& host);
[[nodiscard]] SchedulerSettings scheduler_settings(const Config& config);

}  // namespace sandfleet
