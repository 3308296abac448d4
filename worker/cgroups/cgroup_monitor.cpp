#include "worker/cgroups/cgroup_monitor.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cmath>
#include <system_error>

namespace sandfleet {
namespace {

class CgroupMonitor final : public UsageMonitor {
 public:
  CgroupMonitor(Machine& machine, Cgroup cgroup, const Limits& limits, std::shared_ptr<bool> is_watched)
      : machine_(machine),
        cgroup_(std::move(cgroup)),
        cpu_limit_(limits.cpu),
        most_cache_bytes_(limits.memory_bytes / 64),
        is_watched_(std::move(is_watched)) {}

  Task<double> cpu_demand() override {
    int threads = 0;
    std::function<void()> job = [&] { threads = cgroup_.runnable_threads(static_cast<int>(std::ceil(cpu_limit_))); };
    co_await attempt(machine_.threads, std::move(job));
    co_return std::min<double>(cpu_limit_, threads);
  }

  Task<std::int64_t> held_bytes() override {
    std::int64_t bytes = 0;
    std::function<void()> job = [&] { bytes = cgroup_.held_bytes(); };
    co_await attempt(machine_.threads, std::move(job));
    co_return bytes;
  }

  Task<std::optional<std::int64_t>> watch_memory(std::int64_t growth_bytes, std::function<void()> on_growth) override {
    std::int64_t held = 0;
    UniqueFd alarm;
    std::function<void()> job = [&] {
      cgroup_.prepare_to_freeze();
      // The kernel's alarm counts the page cache too, so a program could grow unnoticed as the cache shrinks.
      if (cgroup_.cache_bytes() > most_cache_bytes_) cgroup_.drop_cache();
      held = cgroup_.memory_bytes();
      alarm = cgroup_.set_memory_alarm(held + growth_bytes);
    };
    co_await attempt(machine_.watch_threads, std::move(job));
    if (!alarm) co_return std::nullopt;
    *is_watched_ = true;

    using Alarm = asio::posix::stream_descriptor;
    alarm_ = std::make_shared<Alarm>(machine_.executor, alarm.release());
    // A replaced alarm's event may be queued already, and the weak pointer discards it.
    alarm_->async_wait(cgroup_.path().is_v2 ? Alarm::wait_error : Alarm::wait_read,
                       [current = std::weak_ptr(alarm_), on_growth = std::move(on_growth)](const auto& /*error*/) {
                         if (!current.expired()) on_growth();
                       });
    co_return held;
  }

  Task<> unwatch_memory() override {
    alarm_.reset();
    *is_watched_ = false;
    std::function<void()> job = [this] { cgroup_.clear_memory_alarm(); };
    co_await attempt(machine_.threads, std::move(job));
  }

 private:
  // Ignores a failure, which means that the sandbox has ended meanwhile. The caller's result keeps its initial value.
  static Task<> attempt(ThreadPool& threads, std::function<void()> job) {
    try {
      co_await threads.run(std::move(job));
    } catch (const std::system_error& error) {
      spdlog::debug("cannot measure a sandbox: {}", error.what());
    }
  }

  Machine& machine_;
  Cgroup cgroup_;
  double cpu_limit_;
  std::int64_t most_cache_bytes_;  // What a watched sandbox may keep of page cache, which then counts as held.
  std::shared_ptr<bool> is_watched_;
  std::shared_ptr<asio::posix::stream_descriptor> alarm_;
};

}  // namespace

std::shared_ptr<UsageMonitor> make_cgroup_monitor(Machine& machine, Cgroup cgroup, const Limits& limits,
                                                  std::shared_ptr<bool> is_watched) {
  return std::make_shared<CgroupMonitor>(machine, std::move(cgroup), limits, std::move(is_watched));
}

}  // namespace sandfleet
