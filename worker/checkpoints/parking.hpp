// The worker's side of parking a supervisor, which guest/worker_socket.hpp describes.
#pragma once

#include <optional>

#include "async/task.hpp"
#include "os/unique_fd.hpp"

namespace sandfleet {

// What the worker holds for a parked supervisor.
struct ParkedSupervisor {
  UniqueFd socket;   // Its end of its next socket to the worker.
  UniqueFd channel;  // Its end of its channel. Not set if it had none, or is a copy.
};

// For a restored copy. `socket` becomes the worker's end, on which channels can be queued at once.
[[nodiscard]] ParkedSupervisor park_copy(UniqueFd& socket);

// Parks the supervisor at the other end of `socket`, which is then replaced as above. Gives nothing if the supervisor
// declines or ends. The wait has no limit.
[[nodiscard]] Task<std::optional<ParkedSupervisor>> park_supervisor(Executor executor, UniqueFd& socket);

// `init` is the supervisor's pidfd. It may be frozen, and goes on at its thaw. Throws std::system_error.
void unpark_supervisor(int init, const ParkedSupervisor& parked);

}  // namespace sandfleet
