#include "backends/docker/docker_backend.hpp"

#include <spdlog/spdlog.h>

#include <map>

#include "async/sleep.hpp"
#include "backends/docker/container.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/docker/guest_volume.hpp"
#include "backends/docker/images.hpp"
#include "core/at_exit.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

class DockerBackend final : public Backend {
 public:
  DockerBackend(const Executor& executor, Clock& clock, DockerSettings settings)
      : volume_("sandfleet-guest-" + settings.installation), engine_(executor, clock, std::move(settings)) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    if (spec.image().empty()) return "it names no image.docker";
    if (!spec.mounts.empty() && !engine_.settings().address.empty())
      return "a remote engine cannot mount this host's folders";
    if (!spec.needs_host_folders() && spec.storage != Storage::disk) return std::nullopt;
    return R"(root, packages and storage = "disk" are for the local backend)";
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
    OrStartFailure<void> result;
    if (ready_.contains(spec.image())) co_return result;
    try {
      co_await run_exclusively(initialize_engine(stop));
      std::vector<std::string> volumes = co_await images_.require(spec.image(), stop);
      co_await run_exclusively(provide_volume(spec.image()));
      ready_[spec.image()] = std::move(volumes);
    } catch (const std::exception& error) {
      result = tl::make_unexpected(StartFailure{error.what(), /*is_unavailable=*/!stop.stop_requested()});
    }
    co_return result;
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    const auto image = ready_.find(spec.image());
    if (image == ready_.end())
      co_return tl::make_unexpected(StartFailure{.cause = "the image must be checked again", .is_deferred = true});
    auto sandbox =
        co_await start_container(engine_, id, spec, container_config(spec, engine_, volume_, image->second), stop);
    if (!sandbox && !stop.stop_requested()) {
      // Someone may have pruned the image or the volume.
      ready_.erase(spec.image());
      may_lack_volume_ = true;
    }
    co_return sandbox;
  }

  void retire(const Template& spec) override { ready_.erase(spec.image()); }

  Task<> unprovision() override {
    if (!has_swept_) co_return;
    closing_.request_stop();
    co_await images_.close();
    while (is_watching_) co_await turn_ended_.wait();
    try {
      co_await sweep();
    } catch (const std::exception& error) {
      spdlog::warn("leaving the guest's volume for the next start to remove: {}", error.what());
    }
  }

 private:
  // Runs provisioning steps one at a time.
  Task<> run_exclusively(Task<> step) {
    while (is_provisioning_) co_await turn_ended_.wait();
    is_provisioning_ = true;
    const AtExit release([this] {
      is_provisioning_ = false;
      turn_ended_.notify();
    });
    co_await std::move(step);
  }

  Task<> initialize_engine(std::stop_token stop) {
    if (has_swept_) co_return;
    co_await engine_.negotiate_version(stop);
    co_await sweep();
    has_swept_ = is_watching_ = true;
    spawn(engine_.executor(), watch_for_strays());
  }

  Task<> provide_volume(std::string image) {
    if (may_lack_volume_) co_await make_guest_volume(engine_, volume_, image);
    may_lack_volume_ = false;
  }

  // Removes this installation's containers and its guest volume. Call it only while this daemon has no sandbox.
  Task<> sweep() {
    co_await remove_containers(/*only_strays=*/false);
    co_await engine_.send("DELETE", "/volumes/" + volume_);
  }

  // A stray container is left when the engine was down during a removal, or finished a creation that the daemon had
  // given up on.
  Task<> watch_for_strays() {
    for (;;) {
      co_await sleep(engine_.clock(), engine_.settings().sweep_every, closing_.get_token());
      if (closing_.stop_requested()) break;
      try {
        co_await remove_containers(/*only_strays=*/true);
      } catch (const std::exception& error) {
        spdlog::warn("cannot look for stray containers: {}", error.what());
      }
    }
    is_watching_ = false;
    turn_ended_.notify();
  }

  Task<> remove_containers(bool only_strays) {
    const Json ours{
        {"label", Json::array({fmt::format("{}={}", kInstallationLabel, engine_.settings().installation)})}};
    const Json containers = co_await engine_.request("GET", "/containers/json?all=1&" + Engine::filters(ours));
    for (const Json& container : containers) {
      const std::string name = container.value("/Names/0"_json_pointer, "/").substr(1);
      // Provisioning uses a container that is not in `in_use`, to fill the volume.
      if (only_strays && (is_provisioning_ || engine_.in_use().contains(name))) continue;
      co_await engine_.send("DELETE", "/containers/" + container.value("Id", "") + "?force=1&v=1");
    }
  }

  std::string volume_;
  Engine engine_;
  Images images_{engine_};
  // The provisioned images, with the volumes that each declares.
  std::map<std::string, std::vector<std::string>> ready_;
  bool has_swept_ = false;
  bool is_watching_ = false;
  std::stop_source closing_;
  bool may_lack_volume_ = true;
  bool is_provisioning_ = false;
  Condition turn_ended_;
};

}  // namespace

std::unique_ptr<Backend> make_docker_backend(const Executor& executor, Clock& clock, DockerSettings settings) {
  return std::make_unique<DockerBackend>(executor, clock, std::move(settings));
}

}  // namespace sandfleet
