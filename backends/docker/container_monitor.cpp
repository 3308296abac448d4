#include "backends/docker/container_monitor.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace sandfleet {
namespace {

constexpr Duration kMemoryPollGap = std::chrono::milliseconds(250);
constexpr Duration kCpuSampleGap = std::chrono::milliseconds(200);

}  // namespace

ContainerMonitor::ContainerMonitor(Engine& engine, const std::string& container_path, double cpu_limit)
    : engine_(engine),
      path_(container_path + "/stats?stream=false&one-shot=true"),
      cpu_limit_(cpu_limit),
      cpu_demand_(std::min(1.0, cpu_limit)),
      next_poll_(engine.clock().make_alarm([this] {
        if (is_closed_ || !on_growth_) return;
        ++tasks_;
        spawn(engine_.executor(), poll());
      })) {}

Task<std::optional<ContainerMonitor::Usage>> ContainerMonitor::read_usage() {
  std::optional<Usage> usage;
  if (is_closed_) co_return usage;
  ++tasks_;
  try {
    const nlohmann::json stats = co_await engine_.request("GET", path_);
    const auto number = [&stats](const char* pointer) {
      return stats.value(nlohmann::json::json_pointer(pointer), std::int64_t{0});
    };
    const std::int64_t cache_bytes =
        number("/memory_stats/stats/active_file") + number("/memory_stats/stats/inactive_file");
    usage = Usage{std::max<std::int64_t>(0, number("/memory_stats/usage") - cache_bytes),
                  Duration(number("/cpu_stats/cpu_usage/total_usage") / 1000)};
  } catch (const std::exception& error) {
    spdlog::debug("cannot measure a container: {}", error.what());
  }
  --tasks_;
  task_ended_.notify();
  co_return usage;
}

// Returns the last figure at once and samples in the background, so that a slow engine delays no other sandbox.
Task<double> ContainerMonitor::cpu_demand() {
  if (!is_closed_ && engine_.clock().now() >= next_cpu_sample_) {
    next_cpu_sample_ = Instant::max();
    ++tasks_;
    spawn(engine_.executor(), sample_cpu());
  }
  co_return cpu_demand_;
}

// The engine reports the CPU time that a container got, not what it wanted. So a container that is busy at all is
// assumed to want a whole core, up to its limit.
Task<> ContainerMonitor::sample_cpu() {
  constexpr double kLeastBusyCores = 0.03;
  const std::optional<Usage> usage = co_await read_usage();
  const Instant now = engine_.clock().now();
  if (usage && last_cpu_time_) {
    const Duration passed = std::max(now - last_cpu_sample_, Duration(1));
    const double cores = to_seconds(usage->cpu_time - *last_cpu_time_) / to_seconds(passed);
    cpu_demand_ = cores < kLeastBusyCores ? 0 : std::min(std::max(1.0, cores), cpu_limit_);
  }
  if (usage) {
    last_cpu_time_ = usage->cpu_time;
    last_cpu_sample_ = now;
  }
  next_cpu_sample_ = now + kCpuSampleGap;
  --tasks_;
  task_ended_.notify();
}

Task<std::int64_t> ContainerMonitor::held_bytes() {
  const std::optional<Usage> usage = co_await read_usage();
  co_return usage ? usage->held_bytes : alarm_bytes_;
}

Task<std::optional<std::int64_t>> ContainerMonitor::watch_memory(std::int64_t growth_bytes,
                                                                 std::function<void()> on_growth) {
  on_growth_ = nullptr;
  const std::optional<Usage> usage = co_await read_usage();
  if (!usage || is_closed_) co_return std::nullopt;
  alarm_bytes_ = usage->held_bytes + growth_bytes;
  on_growth_ = std::move(on_growth);
  next_poll_->set(engine_.clock().now() + kMemoryPollGap);
  co_return usage->held_bytes;
}

Task<> ContainerMonitor::unwatch_memory() {
  on_growth_ = nullptr;
  co_return;
}

Task<> ContainerMonitor::poll() {
  const std::optional<Usage> usage = co_await read_usage();
  if (on_growth_ && usage && usage->held_bytes >= alarm_bytes_) std::exchange(on_growth_, nullptr)();
  if (on_growth_) next_poll_->set(engine_.clock().now() + kMemoryPollGap);
  --tasks_;
  task_ended_.notify();
}

Task<> ContainerMonitor::close() {
  is_closed_ = true;
  on_growth_ = nullptr;
  while (tasks_ > 0) co_await task_ended_.wait();
}

}  // namespace sandfleet
