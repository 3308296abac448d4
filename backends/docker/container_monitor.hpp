#pragma once

#include <memory>
#include <string>

#include "async/condition.hpp"
#include "backends/docker/engine.hpp"
#include "backends/usage_monitor.hpp"

namespace sandfleet {

// Measures a container by asking the engine for its statistics. The engine has no event for memory growth, so a watch
// polls. The container's driver shares the monitor with its users, and closes it before removing the container.
class ContainerMonitor final : public UsageMonitor {
 public:
  ContainerMonitor(Engine& engine, const std::string& container_path, double cpu_limit);

  Task<double> cpu_demand() override;
  Task<std::int64_t> held_bytes() override;
  Task<std::optional<std::int64_t>> watch_memory(std::int64_t growth_bytes, std::function<void()> on_growth) override;
  Task<> unwatch_memory() override;

  // Completes when no request to the engine is under way, and none will follow.
  [[nodiscard]] Task<> close();

 private:
  struct Usage {
    std::int64_t held_bytes = 0;
    Duration cpu_time{};
  };

  // Returns nothing if the engine does not answer.
  Task<std::optional<Usage>> read_usage();
  Task<> sample_cpu();
  Task<> poll();

  Engine& engine_;
  std::string path_;
  double cpu_limit_;
  double cpu_demand_;  // A guess until there have been two samples.
  std::optional<Duration> last_cpu_time_;
  Instant last_cpu_sample_;
  Instant next_cpu_sample_ = Instant::min();
  std::int64_t alarm_bytes_ = 0;
  std::function<void()> on_growth_;  // Empty unless a watch is set.
  std::unique_ptr<Alarm> next_poll_;
  int tasks_ = 0;
  bool is_closed_ = false;
  Condition task_ended_;
};

}  // namespace sandfleet
