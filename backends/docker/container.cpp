#include "backends/docker/container.hpp"

#include <spdlog/spdlog.h>

#include "async/sleep.hpp"
#include "backends/docker/attachment.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/guest/guest_sandbox.hpp"
#include "core/outcome.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;
using namespace std::chrono_literals;

constexpr std::int64_t kShimBytes = 4 * kMiB;  // The engine's process for each container, which is outside its cgroup.
constexpr int kMostAttempts = 6;

class Container final : public Enclosure {
 public:
  // It is known by its name, so that it can be removed even if the reply to its creation was lost.
  Container(Engine& engine, SandboxId id)
      : engine_(engine),
        name_(fmt::format("sandfleet-{}-{}", engine.settings().installation, id)),
        path_("/containers/" + name_),
        created_(engine.clock().wall_time()),
        attachment_(engine.executor()) {
    engine.in_use().insert(name_);
  }

  // Returns the guest's channel. Throws the cause of a failure, after which `remove` is still due.
  // A call is not abandoned on `stop`, as the engine would go on with it and leave a container behind.
  Task<UniqueFd> build(nlohmann::json config, std::stop_token stop) {
    const std::stop_callback on_stop(stop, [this] { kill(); });
    co_await engine_.request("POST", "/containers/create?name=" + name_, config.dump());
    check_limits_kept(config, co_await engine_.request("GET", path_ + "/json"));
    if (stop.stop_requested()) throw std::runtime_error("the start was cancelled");
    UniqueFd channel = co_await attachment_.open(engine_, path_);
    co_await engine_.request("POST", path_ + "/start");
    co_return channel;
  }

  Task<std::int64_t> settle() override {
    const Json stats = co_await engine_.request("GET", path_ + "/stats?stream=false&one-shot=true");
    co_return kShimBytes + stats.value("/memory_stats/usage"_json_pointer, std::int64_t{0});
  }

  Task<int> out_of_memory_kills(bool is_suspected) override {
    const Duration until = engine_.clock().wall_time().time_since_epoch() + (is_suspected ? 300ms : 0ms);
    const Json which{{"container", Json::array({name_})}, {"event", Json::array({"oom"})}};
    const std::string path =
        fmt::format("/events?since={:.6f}&until={:.6f}&{}", to_seconds(created_.time_since_epoch()), to_seconds(until),
                    Engine::filters(which));
    try {
      const HttpReply events = co_await engine_.send("GET", path);
      if (events.status == 200) kills_ = std::max(kills_, static_cast<int>(std::ranges::count(events.body, '\n')));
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
      kill();  // It has ended, or would never answer again.
    }
  }

  [[nodiscard]] bool may_have_lost_answers() const override { return attachment_.has_sent(); }
  void kill() override { attachment_.close(); }

  Task<> await_end() override {
    co_await insist("POST", path_ + "/kill");
    co_await insist("POST", path_ + "/wait");
  }

  Task<> remove() override {
    co_await insist("DELETE", path_ + "?force=1&v=1");
    engine_.in_use().erase(name_);
  }

 private:
  // If the engine stays away, the guest has ended with its input, and a sweep removes what is left.
  Task<> insist(std::string method, std::string path) {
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
  int kills_ = 0;
  bool is_frozen_ = false;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_container(Engine& engine, SandboxId id, const Template& spec,
                                                               nlohmann::json config, std::stop_token stop) {
  auto container = std::make_unique<Container>(engine, id);
  Task<UniqueFd> build = container->build(std::move(config), stop);
  return build_and_connect(std::move(build), std::move(container), spec, std::move(stop));
}

}  // namespace sandfleet
