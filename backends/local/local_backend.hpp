#pragma once

#include <memory>

#include "async/clock.hpp"
#include "backends/backend.hpp"
#include "backends/local/settings.hpp"

namespace sandfleet {

// The backend that runs sandboxes on this machine, in namespaces and cgroups. It is also a BaseMaker. Throws, with the
// remedy, if the daemon cannot create cgroups.
[[nodiscard]] std::unique_ptr<Backend> make_local_backend(const Executor& executor, Clock& clock,
                                                          const LocalSettings& settings);

// Makes one real sandbox. Throws, with the remedy, if any protection cannot be had on this host.
[[nodiscard]] Task<> check_local_backend(Backend& backend);

}  // namespace sandfleet
