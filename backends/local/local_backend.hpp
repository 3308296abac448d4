#pragma once

#include <memory>

#include "async/clock.hpp"
#include "backends/backend.hpp"
#include "backends/local/worker_link.hpp"

namespace sandfleet {

// The backend whose sandboxes the worker makes on this machine, in namespaces and cgroups. It is also a BaseMaker.
// `worker` must be open, and outlive the backend.
[[nodiscard]] std::unique_ptr<Backend> make_local_backend(const Executor& executor, Clock& clock, WorkerLink& worker);

// Makes one real sandbox. Throws, with the remedy, if any protection cannot be had on this host.
[[nodiscard]] Task<> check_local_backend(Backend& backend);

}  // namespace sandfleet
