#pragma once

#include "backends/backend.hpp"
#include "backends/kubernetes/pod_watch.hpp"

namespace sandfleet {

// The state that all of a daemon's pods share. The Kubernetes backend owns it, and each pod's driver refers to it.
struct ClusterState {
  // How many starts of one template are waiting for room, and the latest reason.
  struct Shortage {
    int starts = 0;
    std::string cause;
  };

  Executor executor;
  Clock& clock;
  KubernetesSettings settings;
  ApiServer api{executor, clock, settings};
  PodWatch watch{executor, clock, api, settings.installation};
  std::map<std::string, Shortage> shortages;  // By template.
  Instant next_try_at_quota;                  // When a start that hit the namespace's quota may next try again.
  std::map<SandboxId, WallTime> unseen_ends;  // As Backend::take_unseen_end.
  std::function<void(SandboxId)> placed;
  std::stop_source shutdown;
};

// Creates a pod, waits for it to get a node, and connects to its guest.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_pod(ClusterState& cluster, SandboxId id,
                                                                       const Template& spec, std::stop_token stop);

// As Backend::adopt.
[[nodiscard]] std::unique_ptr<Sandbox> adopt_pod(ClusterState& cluster, SandboxId id, const Template& spec,
                                                 const std::string& handle);

}  // namespace sandfleet
