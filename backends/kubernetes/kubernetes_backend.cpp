#include "backends/kubernetes/kubernetes_backend.hpp"

#include "backends/kubernetes/pod.hpp"

namespace sandfleet {
namespace {

class KubernetesBackend final : public Cluster {
 public:
  KubernetesBackend(const Executor& executor, Clock& clock, KubernetesSettings settings)
      : cluster_{executor, clock, std::move(settings)} {}

  [[nodiscard]] std::optional<std::string> find_obstacle(const Template& spec) const override {
    if (cluster_.settings.api_url.empty()) return "the daemon is not in a pod, so it needs backends.kubernetes.api_url";
    if (cluster_.settings.guest_image.empty())
      return "backends.kubernetes.guest_image must name an image of this sandfleet";
    if (spec.image().empty()) return "it names no image.kubernetes";
    if (!spec.mounts.empty()) return "a pod cannot mount this host's folders";
    if (!spec.needs_host_folders() && spec.storage != Storage::disk) return std::nullopt;
    return R"(root, packages and storage = "disk" are for the local backend)";
  }

  Task<OrStartFailure<void>> provision(const Template& spec, std::stop_token stop) override {
    std::optional<std::string> obstacle = find_obstacle(spec);
    if (!obstacle) obstacle = co_await cluster_.watch.await_first_list(stop);
    if (!obstacle) co_return OrStartFailure<void>();
    co_return tl::make_unexpected(StartFailure{std::move(*obstacle), /*is_unavailable=*/!stop.stop_requested()});
  }

  Task<OrStartFailure<std::unique_ptr<Sandbox>>> start(SandboxId id, const Template& spec,
                                                       std::stop_token stop) override {
    return start_pod(cluster_, id, spec, std::move(stop));
  }

  std::unique_ptr<Sandbox> adopt(SandboxId id, const Template& spec, const std::string& handle,
                                 bool /*is_frozen*/) override {
    // Without an API server, the daemon could never delete the pod.
    return cluster_.settings.api_url.empty() ? nullptr : adopt_pod(cluster_, id, spec, handle);
  }

  std::optional<WallTime> take_unseen_end(SandboxId id) override {
    const auto end = cluster_.unseen_ends.extract(id);
    return end ? std::optional(end.mapped()) : std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> shortage(const Template& spec) const override {
    const auto found = cluster_.shortages.find(spec.name);
    if (found == cluster_.shortages.end() || found->second.starts == 0) return std::nullopt;
    return "the cluster has no room: " + found->second.cause;
  }

  void on_placed(std::function<void(SandboxId)> placed) override { cluster_.placed = std::move(placed); }
  void begin_shutdown() override { cluster_.shutdown.request_stop(); }
  void retire(const Template& /*spec*/) override {}
  Task<> unprovision() override { return cluster_.watch.close(); }

 private:
  ClusterState cluster_;
};

}  // namespace

std::unique_ptr<Cluster> make_kubernetes_backend(const Executor& executor, Clock& clock, KubernetesSettings settings) {
  return std::make_unique<KubernetesBackend>(executor, clock, std::move(settings));
}

}  // namespace sandfleet
