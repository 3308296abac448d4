#pragma once

#include <memory>

#include "backends/usage_monitor.hpp"
#include "core/template.hpp"
#include "worker/machine.hpp"

namespace sandfleet {

// Measures a local sandbox through its cgroup. `host` must outlive the monitor's calls. The monitor keeps
// `is_watched` true while it has a memory watch set.
[[nodiscard]] std::shared_ptr<UsageMonitor> make_cgroup_monitor(Machine& machine, Cgroup cgroup, const Limits& limits,
                                                                std::shared_ptr<bool> is_watched);

}  // namespace sandfleet
