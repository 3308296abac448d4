#pragma once

#include "async/clock.hpp"
#include "async/task.hpp"
#include "backends/kubernetes/pod_spec.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// Connects to a pod's guest, and each shows the other who it is. Gives a local socket for the guest's channel, which is
// encrypted on its way. The connection ends with that socket. Empty if nothing listens there yet. Throws if something
// else does.
[[nodiscard]] Task<UniqueFd> knock(Clock& clock, std::string address, const PodIdentity& identity);

}  // namespace sandfleet
