#include "backends/docker/container.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>

#include "async/sleep.hpp"
#include "backends/channel/guest_sandbox.hpp"
#include "backends/docker/attachment.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/docker/container_monitor.hpp"
#include "core/at_exit.hpp"
#include "core/calendar.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using namespace std::chrono_literals;

constexpr std::int64_t kShimBytes = 4 * kMiB;  // The engine's process for each container, which is outside its cgroup.
constexpr int kMostAttempts = 6;
constexpr int kExtraProcessesForHandover = 16;  // The runtime needs several threads to run one command.
constexpr Duration kTimeToCountKills = 10s;     // A result waits for the count, and the engine may have stalled.

constexpr Duration kTimeToReconnect = 60s;  // How long an adoption may keep failing before the sandbox is lost.
constexpr Duration kTimeForOneTry = 20s;
constexpr Duration kTimeToLetGo = 500ms;  // For the channel's last frames to reach the engine.

std::string name_of_container(const Engine& engine, SandboxId id) {
  return fmt::format("sandfleet-{}-{}", engine.settings().installation, id);
}

// The engine's times have nanoseconds, which are dropped.
std::optional<WallTime> parse_engine_time(std::string text) {
  constexpr std::size_t kMicrosecondsEnd = std::size("2026-01-01T00:00:00.000000") - 1;
  const std::size_t zone = text.find_last_of("Z+-");
  if (zone != std::string::npos && zone > kMicrosecondsEnd) text.erase(kMicrosecondsEnd, zone - kMicrosecondsEnd);
  const std::optional<Period> time = Calendar().parse(text);
  return time ? std::optional(time->start) : std::nullopt;
}

// Unlike another failure of an adoption, this one is final.
struct ContainerEnded : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The driver of a sandbox that is a container.
class Container final : public SandboxDriver {
 public:
  // The daemon chooses the container's name, so that it can remove the container even if the reply to the creation was
  // lost.
  Container(Engine& engine, SandboxId id, const Limits& limits)
      : engine_(engine),
        id_(id),
        name_(name_of_container(engine, id)),
        path_("/containers/" + name_),
        created_(engine.clock().wall_time()),
        attachment_(engine.executor()),
        monitor_(std::make_shared<ContainerMonitor>(engine, path_, limits.cpu)),
        most_processes_(limits.processes) {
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

  // In place of `build`, for a container that an earlier daemon kept.
  void inherit(const Json& handle, bool is_frozen) {
    secret_ = handle.value("secret", "");
    created_ = WallTime(Duration(handle.value("created_us", std::int64_t{0})));
    should_be_frozen_ = is_frozen_ = is_frozen;
    is_reconnecting_ = is_unseen_ = true;
  }

  Task<Kept> keep(KeepRequest /*request*/, std::string secret) override {
    const Json handle{{"name", name_}, {"secret", secret}, {"created_us", created_.time_since_epoch().count()}};
    Kept kept{handle.dump()};
    co_return kept;
  }

  // A paused container can run no command, so this waits for its thaw, however long that takes.
  Task<UniqueFd> reconnect() override {
    const AtExit finish([this] {
      is_reconnecting_ = false;
      state_changed_.notify();
    });
    give_up_at_ = should_be_frozen_ ? Instant::max() : engine_.clock().now() + kTimeToReconnect;
    for (Duration pause = 50ms;; pause = std::min<Duration>(2 * pause, 2s)) {
      wake_ = std::stop_source();
      const std::stop_callback on_stop(stop_.get_token(), [this] { wake_.request_stop(); });
      Duration wait = engine_.settings().sweep_every;
      try {
        UniqueFd channel = co_await try_to_reconnect();
        if (channel) co_return channel;
      } catch (const ContainerEnded&) {
        throw;
      } catch (const std::exception& error) {
        if (engine_.clock().now() >= give_up_at_) throw;
        spdlog::debug("cannot adopt {} yet: {}", name_, error.what());
        wait = pause;
      }
      co_await sleep(engine_.clock(), wait, wake_.get_token());
      if (stop_.stop_requested()) throw std::runtime_error("the adoption was cancelled");
    }
  }

  Task<bool> await_found() override {
    while (is_reconnecting_ && last_seen_ == kNoTrace) co_await state_changed_.wait();
    co_return last_seen_ != kNoTrace;
  }

  void begin_letting_go() override { stop_.request_stop(); }

  // The name stays in use, so that the last sweep spares the container.
  Task<> finish_letting_go() override {
    const auto deadline = engine_.clock().after(kTimeToLetGo, [this] { attachment_.close(); });
    co_await attachment_.await_close();
    co_await monitor_->close();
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
    should_be_frozen_ = is_frozen;
    if (is_reconnecting_) {
      // Until there is a channel, only `reconnect` changes the container, as it outlasts a failure of the engine.
      give_up_at_ = std::min(give_up_at_, engine_.clock().now() + kTimeToReconnect);
      wake_.request_stop();
      while (is_reconnecting_ && is_frozen_ != is_frozen) co_await state_changed_.wait();
    }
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

  void kill() override {
    stop_.request_stop();
    attachment_.close();
  }

  Task<> await_end() override {
    if (is_unseen_) co_await look_for_unseen_end();
    if (is_unseen_) engine_.unseen_ends()[id_] = kNoAnswer;
    co_await send_with_retries("POST", path_ + "/kill");
    co_await send_with_retries("POST", path_ + "/wait");
  }

  Task<> remove() override {
    co_await monitor_->close();
    co_await send_with_retries("DELETE", path_ + "?force=1&v=1");
    engine_.in_use().erase(name_);
  }

 private:
  // Returns no channel if the container is paused, and is to stay so. Its state may differ from `should_be_frozen_` at
  // first: the last daemon may have frozen it for want of memory, or died during a pause or a resume.
  Task<UniqueFd> try_to_reconnect() {
    std::stop_source attempt;
    const std::stop_callback on_stop(stop_.get_token(), [&attempt] { attempt.request_stop(); });
    const auto deadline = engine_.clock().after(kTimeForOneTry, [&attempt] { attempt.request_stop(); });
    co_await engine_.negotiate_version(attempt.get_token());
    is_frozen_ = co_await inspect_whether_paused(attempt.get_token());
    if (is_frozen_ && !should_be_frozen_) {
      co_await engine_.request("POST", path_ + "/unpause", "", attempt.get_token());
      is_frozen_ = false;
    }
    state_changed_.notify();
    if (is_frozen_) {
      give_up_at_ = Instant::max();
      co_return UniqueFd();
    }
    UniqueFd channel = co_await hand_over_channel(attempt.get_token());
    co_await settle_pause(attempt.get_token());
    co_return channel;
  }

  // The handover is a command in the container, whose programs may have used up its processes. An engine that refuses
  // to raise the limit is no reason to give the sandbox up, but a raised limit must come down again.
  Task<UniqueFd> hand_over_channel(std::stop_token stop) {
    try {
      co_await limit_processes(most_processes_ + kExtraProcessesForHandover, stop);
      is_limit_raised_ = true;
    } catch (const std::runtime_error& error) {
      spdlog::debug("cannot raise the limit on the processes of {}: {}", name_, error.what());
    }
    UniqueFd channel = co_await attachment_.reopen(engine_, path_, secret_, stop);
    if (is_limit_raised_) co_await limit_processes(most_processes_, stop);
    co_return channel;
  }

  Task<> limit_processes(int count, std::stop_token stop) {
    const bool is_podman = engine_.is_podman();
    const Json limit = is_podman ? Json{{"pids", {{"limit", count}}}} : Json{{"PidsLimit", count}};
    AsyncCall call{.method = "POST", .url = (is_podman ? "/libpod" : "") + path_ + "/update", .body = limit.dump()};
    const HttpReply reply = co_await engine_.send(std::move(call), std::move(stop));  // Podman's reply is not JSON.
    if (reply.status >= 400) throw std::runtime_error(fmt::format("the engine refused an update: {:.500}", reply.body));
  }

  // The client may resume or pause the sandbox during each call. If one fails, the next try replaces the channel.
  Task<> settle_pause(std::stop_token stop) {
    while (is_frozen_ != should_be_frozen_) {
      const std::string path = path_ + (is_frozen_ ? "/unpause" : "/pause");
      co_await engine_.request("POST", path, "", stop);
      is_frozen_ = !is_frozen_;
    }
  }

  // For a sandbox that is ended before its adoption, as when it has expired in the gap.
  Task<> look_for_unseen_end() {
    std::stop_source stop;
    const auto deadline = engine_.clock().after(kTimeForOneTry, [&stop] { stop.request_stop(); });
    try {
      co_await engine_.negotiate_version(stop.get_token());
      co_await inspect_whether_paused(stop.get_token());
    } catch (const std::exception& error) {
      spdlog::debug("{} was not found running: {}", name_, error.what());
    }
  }

  // Throws ContainerEnded.
  Task<bool> inspect_whether_paused(std::stop_token stop) {
    AsyncCall call{.url = path_ + "/json"};
    const HttpReply inspected = co_await engine_.send(std::move(call), std::move(stop));
    is_unseen_ = false;
    if (inspected.status == 404) {
      engine_.unseen_ends()[id_] = last_seen_;
      throw ContainerEnded("its container has been removed");
    }
    const Json state = Json::parse(inspected.body).at("State");
    const std::string status = state.at("Status");
    if (status == "running" || status == "paused") {
      last_seen_ = engine_.clock().wall_time();
      co_return status == "paused";
    }
    is_frozen_ = false;
    const bool is_end_known = state.value("ExitCode", 0) != kExitUnseenByEngine;
    engine_.unseen_ends()[id_] =
        is_end_known ? parse_engine_time(state.value("FinishedAt", "")).value_or(last_seen_) : last_seen_;
    throw ContainerEnded("its container has ended");
  }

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

  // Giving up is safe: the guest exits some time after its input closes, and a later sweep removes the container.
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
  SandboxId id_;
  std::string name_;
  std::string path_;
  WallTime created_;
  Attachment attachment_;
  std::shared_ptr<ContainerMonitor> monitor_;
  int most_processes_;
  int kills_ = 0;
  bool is_frozen_ = false;
  std::stop_source stop_;  // Requested by `kill` and `begin_letting_go`.

  // For the adoption.
  std::string secret_;
  bool is_reconnecting_ = false;
  bool is_unseen_ = false;  // The engine has yet to tell this daemon of the container.
  bool should_be_frozen_ = false;
  bool is_limit_raised_ = false;
  WallTime last_seen_ = kNoTrace;  // When this daemon last found the container alive.
  Instant give_up_at_ = Instant::max();
  std::stop_source wake_;  // Ends the wait between two tries.
  Condition state_changed_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_container(Engine& engine, SandboxId id, const Template& spec,
                                                               nlohmann::json config, std::stop_token stop) {
  auto container = std::make_unique<Container>(engine, id, spec.limits);
  Task<UniqueFd> build = container->build(std::move(config), stop);
  return build_and_connect(std::move(build), std::move(container), spec, std::move(stop));
}

// A copy of a data folder has the handles of the original. With another installation id it makes other names.
std::unique_ptr<Sandbox> adopt_container(Engine& engine, SandboxId id, const Template& spec, const std::string& handle,
                                         bool is_frozen) {
  const Json fields = Json::parse(handle, nullptr, /*allow_exceptions=*/false);
  if (!fields.is_object() || fields.value("name", "") != name_of_container(engine, id)) return nullptr;
  auto container = std::make_unique<Container>(engine, id, spec.limits);
  container->inherit(fields, is_frozen);
  return adopt_guest(engine.executor(), std::move(container), spec, is_frozen);
}

}  // namespace sandfleet
