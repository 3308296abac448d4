#include "backends/docker/docker_backend.hpp"

#include <spdlog/spdlog.h>

#include <map>

#include "async/sleep.hpp"
#include "backends/docker/container.hpp"
#include "backends/docker/container_config.hpp"
#include "backends/docker/guest_volume.hpp"

namespace sandfleet {
namespace {

using Json = nlohmann::json;

// Logs a pull's lines of JSON now and then, and keeps its error.
class PullProgress {
 public:
  PullProgress(Clock& clock, std::string image) : clock_(clock), image_(std::move(image)) {}

  [[nodiscard]] const std::string& error() const { return error_; }

  void feed(std::string_view bytes) {
    unread_ += bytes;
    for (auto end = unread_.find('\n'); end != std::string::npos; end = unread_.find('\n')) {
      const Json line = Json::parse(unread_.substr(0, end), nullptr, /*allow_exceptions=*/false);
      unread_.erase(0, end + 1);
      if (line.contains("error")) error_ = line["error"].dump();
      if (clock_.now() < next_) continue;
      next_ = clock_.now() + std::chrono::seconds(3);
      spdlog::info("pulling {}: {}", image_, line.contains("progress") ? line["progress"].dump() : line.dump());
    }
  }

 private:
  Clock& clock_;
  std::string image_;
  std::string unread_;
  std::string error_;
  Instant next_;
};

class DockerBackend final : public Backend {
 public:
  DockerBackend(const Executor& executor, Clock& clock, DockerSettings settings)
      : volume_("sandfleet-guest-" + settings.installation), engine_(executor, clock, std::move(settings)) {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    if (spec.image().empty()) return "it names no image.docker";
    if (!spec.needs_host_folders() && !spec.is_work_folder_on_disk) return std::nullopt;
    return R"(root, packages and storage = "disk" are for the local backend)";
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    if (auto obstacle = find_obstacle(spec)) co_return tl::make_unexpected(StartFailure{std::move(*obstacle), true});
    const auto is_ready = [&] { return images_.contains(spec.name) && images_.at(spec.name) == spec.image(); };
    const std::stop_callback on_stop(stop, [this] { turn_ended_.notify(); });
    while (!is_ready() && is_provisioning_ && !stop.stop_requested()) co_await turn_ended_.wait();
    OrStartFailure<void> result;
    if (is_ready()) co_return result;
    if (stop.stop_requested()) co_return tl::make_unexpected(StartFailure{"the start was cancelled"});

    is_provisioning_ = true;
    try {
      co_await prepare(spec.image(), stop);
      images_[spec.name] = spec.image();
    } catch (const std::exception& error) {
      result = tl::make_unexpected(StartFailure{error.what(), true});
    }
    is_provisioning_ = false;
    turn_ended_.notify();
    co_return result;
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    auto sandbox = co_await start_container(engine_, id, container_config(spec, engine_.settings(), volume_), stop);
    if (!sandbox && !stop.stop_requested()) {
      // Someone may have pruned the image or the volume.
      images_.erase(spec.name);
      may_lack_volume_ = true;
    }
    co_return sandbox;
  }

  void retire(const Template& spec) override { images_.erase(spec.name); }

  Task<> unprovision() override {
    if (!has_swept_) co_return;
    closing_.request_stop();
    while (is_watching_) co_await turn_ended_.wait();
    try {
      co_await sweep();
    } catch (const std::exception& error) {
      spdlog::warn("leaving the guest's volume for the next start to remove: {}", error.what());
    }
  }

 private:
  Task<> prepare(std::string image, std::stop_token stop) {
    if (!has_swept_) {
      co_await engine_.negotiate_version(stop);
      co_await sweep();
      has_swept_ = is_watching_ = true;
      spawn(engine_.executor(), watch_for_strays());
    }
    const HttpReply known = co_await engine_.send("GET", "/images/" + url_encoded(image) + "/json");
    if (known.status != 200) co_await pull(image, stop);
    if (may_lack_volume_) co_await make_guest_volume(engine_, volume_, image);
    may_lack_volume_ = false;
  }

  Task<> pull(std::string image, std::stop_token stop) {
    // Without a tag, the engine would pull every one.
    const bool has_tag = image.find_first_of(":@", image.rfind('/') + 1) != std::string::npos;
    PullProgress progress(engine_.clock(), image);
    AsyncCall call{.method = "POST",
                   .url = "/images/create?fromImage=" + url_encoded(has_tag ? image : image + ":latest"),
                   .deadline = std::chrono::hours(1),
                   .on_body = [&progress](std::string_view bytes) { progress.feed(bytes); }};
    const HttpReply reply = co_await engine_.send(std::move(call), std::move(stop));
    if (reply.status == 200 && progress.error().empty()) co_return;
    throw std::runtime_error(fmt::format("cannot pull {}: {}{}", image, progress.error(), reply.body));
  }

  // Removes all that has this installation's label, and nothing else. No sandbox of this daemon's may exist.
  Task<> sweep() {
    co_await remove_containers(/*only_strays=*/false);
    co_await engine_.send("DELETE", "/volumes/" + volume_);
  }

  // A container outlasts its removal if the engine was away then, or finished a creation that we had given up on.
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
      // Provisioning has a container of its own, which fills the volume.
      if (only_strays && (is_provisioning_ || engine_.in_use().contains(name))) continue;
      co_await engine_.send("DELETE", "/containers/" + container.value("Id", "") + "?force=1&v=1");
    }
  }

  std::string volume_;
  Engine engine_;
  std::map<std::string, std::string> images_;  // Of the templates that are ready.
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
