#pragma once

#include "async/clock.hpp"
#include "backends/cluster.hpp"
#include "backends/kubernetes/settings.hpp"

namespace sandfleet {

// One pod for each sandbox. It makes no call until a template uses it.
[[nodiscard]] std::unique_ptr<Cluster> make_kubernetes_backend(const Executor& executor, Clock& clock,
                                                               KubernetesSettings settings);

}  // namespace sandfleet
