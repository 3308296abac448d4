#include "backends/kubernetes/pod.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "async/delayed_stop.hpp"
#include "async/sleep.hpp"
#include "backends/channel/guest_sandbox.hpp"
#include "backends/kubernetes/pod_handshake.hpp"
#include "backends/kubernetes/pod_spec.hpp"
#include "core/at_exit.hpp"
#include "core/outcome.hpp"
#include "guest/layout.hpp"
#include "os/error.hpp"
#include "os/files.hpp"
#include "os/random.hpp"

namespace sandfleet {
namespace {

using namespace std::chrono_literals;

// What a start is waiting for, which explains the failure if the start is cancelled.
struct Progress {
  std::string waiting_for;
  bool lacks_room = false;
};

PodIdentity new_identity(const KubernetesSettings& settings, SandboxId id) {
  // The name has a random part, because a restored ledger reuses ids whose pods may still exist.
  return {fmt::format("sandfleet-{}-{}-{}", settings.installation, id, random_hex(4)),
          settings.first_uid + (std::stoll(random_hex(15), nullptr, 16) % settings.uid_count),
          random_hex(layout::kPodSecretBytes), random_hex(layout::kPodSecretBytes)};
}

// What the next daemon needs in order to reach a kept pod. It has the address, so that no API server need answer.
struct PodHandle {
  std::string name;
  std::string address;
  std::string secret;
  int longest_gap_s = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PodHandle, name, address, secret, longest_gap_s)

// The driver of a sandbox that is a pod.
class Pod final : public SandboxDriver {
 public:
  Pod(ClusterState& cluster, SandboxId id, const Template& spec, PodIdentity identity)
      : cluster_(cluster), id_(id), identity_(std::move(identity)), bytes_(spec.limits.memory_bytes) {
    known_.changed = [this] {
      if (!known_.status.fault.empty()) kill();
      changed_.notify();
    };
    cluster.watch.expect(identity_.name, known_);
  }

  // For a pod that an earlier daemon kept.
  Pod(ClusterState& cluster, SandboxId id, const Template& spec, const PodHandle& handle)
      : Pod(cluster, id, spec, PodIdentity{.name = handle.name}) {
    adopted_ = handle;
    may_exist_ = known_.is_created = is_unseen_ = true;
    cluster.watch.start();
  }

  // Returns the guest's channel. Throws on failure, after which `remove` must still be called.
  Task<UniqueFd> build(const Template& spec, Progress& progress, std::stop_token stop) {
    const std::stop_callback on_stop(stop, [this] { changed_.notify(); });
    co_await find_room(spec, progress, stop);
    cluster_.placed(id_);
    progress = {"the pod has no address yet"};
    for (check(stop); known_.status.address.empty(); check(stop)) co_await changed_.wait();

    // Poll the guest's port, because the kubelet reports a container as running up to a second late.
    progress = {fmt::format(
        "nothing answers on port {} of the pod, at {}. Its image may be slow to pull, or a network policy in the way",
        layout::kPodPort, known_.status.address)};
    for (;; check(stop)) {
      socket_ = co_await connect_to_pod(cluster_.clock, known_.status.address, identity_, killed_.get_token());
      if (socket_) break;
      co_await sleep(cluster_.clock, 50ms, stop);
    }
    check(stop);
    progress = {};
    co_return copy_of_socket();
  }

  Task<Kept> keep(KeepRequest request, std::string secret) override {
    const PodHandle handle{identity_.name, known_.status.address, secret, whole_seconds(request.longest_gap)};
    const Kept kept{.handle = nlohmann::json(handle).dump()};
    co_return kept;
  }

  // A failed attempt may be the network's fault, so attempts go on until the pod is known to have ended, or its guest
  // must have given up.
  Task<UniqueFd> reconnect() override {
    const Duration patience = std::max<Duration>(std::chrono::seconds(adopted_.longest_gap_s), 30s);
    const Instant end = cluster_.clock.now() + patience;
    const std::stop_token stop = stop_connecting_.get_token();
    for (Duration pause = 50ms;; pause = std::min<Duration>(2 * pause, 1s)) {
      socket_ = co_await reconnect_to_pod(cluster_.clock, adopted_.address, adopted_.secret, stop, killed_.get_token());
      if (!known_.status.fault.empty()) throw std::runtime_error(known_.status.fault);
      if (stop.stop_requested()) throw std::runtime_error("it was ended while the daemon connected to its pod");
      is_unseen_ = !socket_;
      if (socket_) co_return copy_of_socket();
      if (cluster_.clock.now() > end)
        throw std::runtime_error(fmt::format("the pod {} does not answer at {}", adopted_.name, adopted_.address));
      co_await sleep(cluster_.clock, pause, stop);
    }
  }

  void begin_letting_go() override {
    stop_connecting_.request_stop();
    cluster_.watch.spare(identity_.name);
  }

  Task<std::int64_t> finish_start() override { co_return bytes_; }

  [[nodiscard]] std::vector<std::string> memory_event_files() const override {
    return {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"};
  }

  // On cgroup v2 the kernel ends the whole container, which the kubelet reports a moment later.
  Task<int> out_of_memory_kills(bool is_suspected) override {
    const Instant end = cluster_.clock.now() + 5s;
    const auto alarm = cluster_.clock.after(5s, [this] { changed_.notify(); });
    while (is_suspected && killed_.stop_requested() && known_.status.fault.empty() && cluster_.clock.now() < end)
      co_await changed_.wait();
    co_return int{known_.status.ran_out_of_memory};
  }

  Task<> set_frozen(bool is_frozen) override {
    if (is_frozen) throw Refused(RefusalCode::unsupported, "a sandbox in a pod cannot be paused");
    co_return;
  }

  [[nodiscard]] bool may_have_lost_answers() const override { return true; }
  [[nodiscard]] Clock* clock_if_remote() const override { return &cluster_.clock; }

  // The tunnel tells the guest to exit. The guest is PID 1, so that ends the pod.
  void kill() override {
    killed_.request_stop();
    stop_connecting_.request_stop();
    if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  }

  // The watch may not have told of an inherited pod yet, if its sandbox expired in the gap and so is ended at once.
  Task<> await_end() override {
    if (!is_unseen_) co_return;
    co_await cluster_.watch.await_first_list(cluster_.shutdown.get_token());
    // A pod shows as running for as long as its node is out of reach, so only an end is believed.
    cluster_.unseen_ends[id_] = known_.status.fault.empty() ? kNoAnswer : known_.status.ended.value_or(kNoTrace);
  }

  // Deletes the pod, and then forces the deletion, since a pod on a lost node would never be reported gone.
  Task<> remove() override {
    socket_.reset();
    if (may_exist_ && !known_.is_gone) co_await delete_pod("", 30s);
    if (may_exist_ && !known_.is_gone && !cluster_.shutdown.stop_requested())
      co_await delete_pod("?gracePeriodSeconds=0", 10s);
    cluster_.watch.forget(identity_.name, /*may_remain=*/may_exist_ && !known_.is_gone);
  }

 private:
  [[nodiscard]] UniqueFd copy_of_socket() const { return copy_descriptor(socket_.get()); }

  void check(const std::stop_token& stop) const {
    if (known_.status.ran_out_of_memory)
      throw std::runtime_error("it ran out of memory while starting: raise memory_mib");
    if (!known_.status.fault.empty()) throw std::runtime_error(known_.status.fault);
    if (stop.stop_requested()) throw std::runtime_error("the start was cancelled");
  }

  // A pod that fits on no node is left pending, as that is what makes an autoscaler add one.
  Task<> find_room(const Template& spec, Progress& progress, std::stop_token stop) {
    ClusterState::Shortage& shortage = cluster_.shortages[spec.name];
    const AtExit leave([&] { shortage.starts -= int{progress.lacks_room}; });
    const auto lack_room = [&](const std::string& cause) {
      shortage.starts += int{!std::exchange(progress.lacks_room, true)};
      shortage.cause = cause;
    };
    const std::string body = pod_spec(spec, cluster_.settings, identity_).dump();
    for (;; check(stop)) {
      const std::optional<std::string> over_quota = co_await create(body, progress, stop);
      if (!over_quota) break;
      lack_room(*over_quota);
      co_await await_turn_at_quota(stop);
    }
    progress.waiting_for = "the pod has not been scheduled";
    for (check(stop); !known_.status.is_placed; check(stop)) {
      if (!known_.status.unschedulable.empty()) lack_room(known_.status.unschedulable);
      co_await changed_.wait();
    }
  }

  // Creates the pod. Returns the API server's message instead if a quota is used up.
  Task<std::optional<std::string>> create(std::string body, Progress& progress, std::stop_token stop) {
    AsyncCall call{.method = "POST", .body = std::move(body)};
    HttpReply reply;
    may_exist_ = true;
    try {
      reply = co_await cluster_.api.send(std::move(call), std::move(stop));
    } catch (const std::runtime_error& error) {
      progress.waiting_for = error.what();
      throw;
    }
    // The name is unique, so a 409 means that an earlier try created the pod and its reply was lost.
    may_exist_ = known_.is_created = reply.status < 300 || reply.status == 409;
    if (may_exist_) cluster_.next_try_at_quota = {};
    if (may_exist_) co_return std::nullopt;
    std::string cause = ApiServer::cause_of(reply);
    if (reply.status != 403 || cause.find("exceeded quota") == std::string::npos) throw std::runtime_error(cause);
    co_return cause.substr(cause.find("exceeded quota"));
  }

  // However many starts wait for the quota, only one at a time tries again.
  Task<> await_turn_at_quota(std::stop_token stop) {
    do {
      co_await sleep(cluster_.clock, 100ms, stop);
    } while (cluster_.clock.now() < cluster_.next_try_at_quota && !stop.stop_requested());
    cluster_.next_try_at_quota = cluster_.clock.now() + 500ms;
  }

  Task<> delete_pod(const char* options, Duration timeout) {
    std::stop_source stop;
    const auto give_up = [&] {
      stop.request_stop();
      changed_.notify();
    };
    const auto deadline = cluster_.clock.after(timeout, give_up);
    const DelayedStop grace(cluster_.clock, cluster_.shutdown.get_token(), 8s);
    const std::stop_callback on_shutdown(grace.token(), give_up);
    AsyncCall call{.method = "DELETE", .url = "/" + identity_.name + options};
    try {
      const HttpReply reply = co_await cluster_.api.send(std::move(call), stop.get_token());
      if (reply.status == 404) known_.is_gone = true;
      if (reply.status >= 300 && !known_.is_gone) throw std::runtime_error(ApiServer::cause_of(reply));
    } catch (const std::runtime_error& error) {
      spdlog::warn("cannot delete the pod {}: {}", identity_.name, error.what());
    }
    while (!known_.is_gone && !stop.stop_requested()) co_await changed_.wait();
  }

  ClusterState& cluster_;
  SandboxId id_;
  PodIdentity identity_;  // An adopted pod has only the name.
  PodHandle adopted_;
  std::int64_t bytes_;
  PodWatch::Expected known_;
  Condition changed_;
  UniqueFd socket_;
  bool may_exist_ = false;
  bool is_unseen_ = false;  // The pod is an earlier daemon's, and this one has not reached it.
  std::stop_source killed_;
  std::stop_source stop_connecting_;
};

}  // namespace

Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_pod(ClusterState& cluster, SandboxId id, const Template& spec,
                                                         std::stop_token stop) {
  auto pod = std::make_unique<Pod>(cluster, id, spec, new_identity(cluster.settings, id));
  Progress progress;
  Task<UniqueFd> build = pod->build(spec, progress, stop);
  auto sandbox = co_await build_and_connect(std::move(build), std::move(pod), spec, stop);
  if (!sandbox) {
    sandbox.error().waiting_for = progress.waiting_for;
    sandbox.error().is_deferred = progress.lacks_room && stop.stop_requested();
  }
  co_return sandbox;
}

std::unique_ptr<Sandbox> adopt_pod(ClusterState& cluster, SandboxId id, const Template& spec,
                                   const std::string& handle) try {
  auto pod = std::make_unique<Pod>(cluster, id, spec, nlohmann::json::parse(handle).get<PodHandle>());
  return adopt_guest(cluster.executor, std::move(pod), spec, /*is_frozen=*/false);
} catch (const nlohmann::json::exception&) {
  spdlog::warn("cannot adopt sandbox {}: its record does not say where its pod is", id);
  return nullptr;
}

}  // namespace sandfleet
