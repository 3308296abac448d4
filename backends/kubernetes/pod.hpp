#pragma once

#include "backends/backend.hpp"
#include "backends/kubernetes/pod_watch.hpp"

namespace sandfleet {

// What all of a daemon's pods share.
struct PodKeeper {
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
  Instant next_try_at_quota;
  std::function<void(SandboxId)> placed;
  std::stop_source begin_shutdown;
};

[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> start_pod(PodKeeper& keeper, SandboxId id,
                                                                       const Template& spec, std::stop_token stop);

}  // namespace sandfleet
