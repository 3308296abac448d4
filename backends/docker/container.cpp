#include "backends/docker/container.hpp"

#include <spdlog/spdlog.h>

#include <filesystem>

#include "async/sleep.hpp"
#include "backends/channel/guest_sandbox.hpp"
#include "backends/docker/attachment.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/docker/container_monitor.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using namespace std::chrono_literals;

constexpr std::int64_t kShimBytes = 4 * kMiB;  // The engine's process for each container, which is outside its cgroup.
constexpr int kMostAttempts = 6;
constexpr Duration kTimeToCountKills = 10s;  // A result waits for the count, and the engine may have stalled.

// The driver of a sandbox that is a container.
class Container final : public SandboxDriver {
 public:
  // The daemon chooses the container's name, so that it can remove the container even if the reply to the creation was
  // lost.
  Container(Engine& engine, SandboxId id, double cpu_limit)
      : engine_(engine),
        name_(fmt::format("sandfleet-{}-{}", engine.settings().installation, id)),
        path_("/containers/" + name_),
        created_(engine.clock().wall_time()),
        attachment_(engine.executor()),
        monitor_(std::make_shared<ContainerMonitor>(engine, path_, cpu_limit)) {
    engine.in_use().insert(name_);
  }

  // Returns the guest's channel. Throws on failure, after which `remove` must still be called. A call to the engine is
  // not abandoned on `stop`, as the engine would finish it and leave a container behind.
  Task<UniqueFd> build(nlohmann::json config, std::stop_token stop) {
    const std::stop_callback on_stop(stop, [this] { kill(); });
    co_await engine_.request("POST", "/containers/create?name=" + name_, config.dump());
    Json inspected = co_await engine_.request("GET", path_ + "/json");
    if (engine_.is_podman() && !engine_.settings().runtime.empty())
      inspected["HostConfig"]["Runtime"] = co_await podman_runtime();
    check_limits_kept(config, inspected);
    if (stop.stop_requested()) throw std::runtime_error("the start was cancelled");
    UniqueFd channel = co_await attachment_.open(engine_, path_);
    co_await engine_.request("POST", path_ + "/start");
    co_return channel;
  }

  Task<std::int64_t> finish_start() override {
    const Json stats = co_await engine_.request("GET", path_ + "/stats?stream=false&one-shot=true");
    co_return kShimBytes + stats.value("/memory_stats/usage"_json_pointer, std::int64_t{0});
  }

  // Podman has no event for an out-of-memory kill. It reports one only after the container has ended, and not in every
  // version.
  [[nodiscard]] std::vector<std::string> memory_event_files() const override {
    if (!engine_.is_podman()) return {};
    return {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"};
  }

  Task<int> out_of_memory_kills(bool is_suspected) override {
    try {
      Task<int> count = engine_.is_podman() ? count_kills_in_state() : count_kill_events(is_suspected);
      const int counted = co_await std::move(count);
      kills_ = std::max(kills_, counted);
    } catch (const std::exception& error) {
      spdlog::warn("cannot tell whether a sandbox ran out of memory: {}", error.what());
    }
    co_return kills_;
  }

  Task<> set_frozen(bool is_frozen) override {
    if (std::exchange(is_frozen_, is_frozen) == is_frozen) co_return;
    const std::string path = path_ + (is_frozen ? "/pause" : "/unpause");
    try {
      co_await engine_.request("POST", path);
    } catch (const std::exception& error) {
      if (is_frozen) throw Refused(RefusalCode::unsupported, fmt::format("cannot pause: {}", error.what()));
      kill();  // The container has ended, or would stay frozen for ever.
    }
  }

  [[nodiscard]] bool may_have_lost_answers() const override { return attachment_.has_sent(); }
  [[nodiscard]] Clock* clock_if_remote() const override { return &engine_.clock(); }
  std::shared_ptr<UsageMonitor> make_monitor() override { return monitor_; }
  void kill() override { attachment_.close(); }

  Task<> await_end() override {
    co_await send_with_retries("POST", path_ + "/kill");
    co_await send_with_retries("POST", path_ + "/wait");
  }

  Task<> remove() override {
    co_await monitor_->close();
    co_await send_with_retries("DELETE", path_ + "?force=1&v=1");
    engine_.in_use().erase(name_);
  }

 private:
  // Podman's Docker API ignores the requested runtime, and reports every runtime as "oci". Podman's own API has the
  // real name.
  Task<std::string> podman_runtime() {
    const Json inspected = co_await engine_.request("GET", "/libpod" + path_ + "/json");
    co_return std::filesystem::path(inspected.value("OCIRuntime", "")).filename().string();
  }

  Task<int> count_kill_events(bool is_suspected) {
    const Duration until = engine_.clock().wall_time().time_since_epoch() + (is_suspected ? 300ms : 0ms);
    const Json which{{"container", Json::array({name_})}, {"event", Json::array({"oom"})}};
    AsyncCall call{.url = fmt::format("/events?since={:.6f}&until={:.6f}&{}", to_seconds(created_.time_since_epoch()),
                                      to_seconds(until), Engine::filters(which)),
                   .deadline = kTimeToCountKills};
    const HttpReply events = co_await engine_.send(std::move(call));
    co_return events.status == 200 ? static_cast<int>(std::ranges::count(events.body, '\n')) : 0;
  }

  Task<int> count_kills_in_state() {
    AsyncCall call{.url = path_ + "/json", .deadline = kTimeToCountKills};
    const HttpReply inspected = co_await engine_.send(std::move(call));
    co_return int{inspected.status == 200 && Json::parse(inspected.body).value("/State/OOMKilled"_json_pointer, false)};
  }

  // Giving up is safe: the guest exits when its input closes, and a later sweep removes the container.
  Task<> send_with_retries(std::string method, std::string path) {
    Duration pause = 100ms;
    for (int attempt = 1; attempt <= kMostAttempts; ++attempt, pause *= 2) {
      try {
        co_await engine_.send(method, path);
        co_return;
      } catch (const std::exception& error) {
        if (attempt == kMostAttempts) spdlog::warn("giving up on {} {}: {}", method, path, error.what());
      }
      co_await sleep(engine_.clock(), pause);
    }
  }

  Engine& engine_;
  std::string name_;
  std::string path_;
  WallTime created_;
  Attachment attachment_;
  std::shared_ptr<ContainerMonitor> monitor_;
  int kills_ = 0;
  bool is_frozen_ = false;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_container(Engine& engine, SandboxId id, const Template& spec,
                                                               nlohmann::json config, std::stop_token stop) {
  auto container = std::make_unique<Container>(engine, id, spec.limits.cpu);
  Task<UniqueFd> build = container->build(std::move(config), stop);
  return build_and_connect(std::move(build), std::move(container), spec, std::move(stop));
}

}  // namespace sandfleet
