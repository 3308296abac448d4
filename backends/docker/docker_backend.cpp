#include "backends/docker/docker_backend.hpp"

#include <spdlog/spdlog.h>

#include <map>

#include "async/sleep.hpp"
#include "backends/docker/container.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/docker/guest_volume.hpp"
#include "backends/docker/images.hpp"
#include "core/at_exit.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

class DockerBackend final : public Backend {
 public:
  DockerBackend(const Executor& executor, Clock& clock, DockerSettings settings)
      : volume_(fmt::format("sandfleet-guest-{}-{}", settings.installation, random_hex(8))),
        engine_(executor, clock, std::move(settings)) {
    if (engine_.settings().has_leftovers) begin_watching(/*first_after=*/Duration(0));
  }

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

  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool is_frozen) override {
    return adopt_container(engine_, id, spec, handle, is_frozen);
  }

  std::optional<WallTime> take_unseen_end(SandboxId id) override {
    const auto end = engine_.unseen_ends().extract(id);
    return end ? std::optional(end.mapped()) : std::nullopt;
  }

  void retire(const Template& spec) override { ready_.erase(spec.image()); }

  Task<> unprovision() override {
    closing_.request_stop();
    co_await images_.close();
    while (is_watching_) co_await turn_ended_.wait();
    if (!has_swept_) co_return;
    try {
      co_await sweep();
      co_await engine_.send("DELETE", "/volumes/" + volume_);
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
    co_await sweep(std::move(stop));
    begin_watching(engine_.settings().sweep_every);
  }

  Task<> provide_volume(std::string image) {
    if (!may_lack_volume_) co_return;
    is_filling_volume_ = true;
    const AtExit finish([this] { is_filling_volume_ = false; });
    co_await make_guest_volume(engine_, volume_, image);
    may_lack_volume_ = false;
  }

  void begin_watching(Duration first_after) {
    if (!std::exchange(is_watching_, true)) spawn(engine_.executor(), watch_for_strays(first_after));
  }

  // A stray container is left when the engine was down during a removal, or finished a creation that the daemon had
  // given up on.
  Task<> watch_for_strays(Duration first_after) {
    for (Duration pause = first_after;; pause = engine_.settings().sweep_every) {
      co_await sleep(engine_.clock(), pause, closing_.get_token());
      if (closing_.stop_requested()) break;
      try {
        Task<> next = has_swept_ ? sweep() : run_exclusively(initialize_engine(closing_.get_token()));
        co_await std::move(next);
      } catch (const std::exception& error) {
        spdlog::warn("cannot look for stray containers: {}", error.what());
      }
    }
    is_watching_ = false;
    turn_ended_.notify();
  }

  // Removes this installation's stray containers, and the volumes of earlier daemons. The engine refuses to remove a
  // volume while a container has it.
  Task<> sweep(std::stop_token stop = {}) {
    co_await engine_.negotiate_version(std::move(stop));
    const std::string label = fmt::format("{}={}", kInstallationLabel, engine_.settings().installation);
    const std::string ours = Engine::filters({{"label", Json::array({label})}});
    const Json containers = co_await engine_.request("GET", "/containers/json?all=1&" + ours);
    for (const Json& container : containers) {
      const std::string name = container.value("/Names/0"_json_pointer, "/").substr(1);
      // The container that fills the volume is not in `in_use`.
      if (is_filling_volume_ || engine_.in_use().contains(name)) continue;
      co_await engine_.send("DELETE", "/containers/" + container.value("Id", "") + "?force=1&v=1");
    }
    Json volumes = co_await engine_.request("GET", "/volumes?" + ours);
    for (const Json& volume : volumes["Volumes"]) {
      const std::string name = volume.value("Name", "");
      if (name != volume_) co_await engine_.send("DELETE", "/volumes/" + name);
    }
    has_swept_ = true;
  }

  // Each daemon fills a volume of its own, so an upgrade changes no file under a running guest.
  std::string volume_;
  Engine engine_;
  Images images_{engine_};
  // The provisioned images, with the volumes that each declares.
  std::map<std::string, std::vector<std::string>> ready_;
  bool has_swept_ = false;
  bool is_watching_ = false;
  std::stop_source closing_;
  bool may_lack_volume_ = true;
  bool is_filling_volume_ = false;
  bool is_provisioning_ = false;
  Condition turn_ended_;
};

}  // namespace

std::unique_ptr<Backend> make_docker_backend(const Executor& executor, Clock& clock, DockerSettings settings) {
  return std::make_unique<DockerBackend>(executor, clock, std::move(settings));
}

}  // namespace sandfleet
