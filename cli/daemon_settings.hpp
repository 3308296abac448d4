// What each part of the daemon is told, from the config and from what the machine allows.
#pragma once

#include "api/http_server.hpp"
#include "cli/config.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

[[nodiscard]] HostSettings host_settings(const Config& config);
[[nodiscard]] HttpLimits http_limits(const Config& config, const HostSettings& host);
[[nodiscard]] LedgerSettings ledger_settings(const Config& config, std::string path, const HostSettings& host);
[[nodiscard]] SchedulerSettings scheduler_settings(const Config& config);

}  // namespace sandfleet
