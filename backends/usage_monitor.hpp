#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "async/task.hpp"
#include "core/time.hpp"

namespace sandfleet {

struct SandboxUsage {
  Duration cpu{};                 // Of its processes so far, and of those that they have reaped.
  std::int64_t memory_bytes = 0;  // As `held_bytes`.
  std::int64_t cache_bytes = 0;
  std::int64_t disk_bytes = 0;
};

// Measures one sandbox from outside, so that its programs cannot fake the figures. The caller of Sandbox::make_monitor
// owns the monitor, which may outlive the sandbox and then measures nothing.
class UsageMonitor {
 public:
  virtual ~UsageMonitor() = default;

  // How many cores the sandbox would use right now if it had the host to itself. At most its CPU limit.
  [[nodiscard]] virtual Task<double> cpu_demand() = 0;

  // The memory that the kernel cannot take back: that of processes and of files in memory, without the page cache.
  [[nodiscard]] virtual Task<std::int64_t> held_bytes() = 0;

  // Calls `on_growth` once, when the sandbox holds `growth_bytes` more than it does now. Replaces any earlier watch.
  // Returns what the sandbox holds now, or nothing if this host cannot watch a sandbox and freeze it.
  [[nodiscard]] virtual Task<std::optional<std::int64_t>> watch_memory(std::int64_t growth_bytes,
                                                                       std::function<void()> on_growth) = 0;
  [[nodiscard]] virtual Task<> unwatch_memory() = 0;
};

}  // namespace sandfleet
