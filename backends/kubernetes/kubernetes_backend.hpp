#pragma once

#include "async/clock.hpp"
#include "backends/cluster.hpp"
#include "backends/kubernetes/settings.hpp"

namespace sandfleet {

// The backend that runs each sandbox as a pod. It does not call the API server until a template or an adopted sandbox
// needs it.
[[nodiscard]] std::unique_ptr<Cluster> make_kubernetes_backend(const Executor& executor, Clock& clock,
                                                               KubernetesSettings settings);

}  // namespace sandfleet
