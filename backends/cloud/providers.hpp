// The providers of cloud sandboxes. Each has a source file of its own, on top of RestProvider.
#pragma once

#include "async/clock.hpp"
#include "backends/cloud/settings.hpp"
#include "backends/provider.hpp"

namespace sandfleet {

// The client of the provider that `settings` names. Throws if there is none.
[[nodiscard]] std::unique_ptr<Provider> make_provider(const Executor& executor, Clock& clock,
                                                      ProviderSettings settings);

[[nodiscard]] std::unique_ptr<Provider> make_e2b(const Executor& executor, Clock& clock, ProviderSettings settings);
[[nodiscard]] std::unique_ptr<Provider> make_daytona(const Executor& executor, Clock& clock, ProviderSettings settings);

}  // namespace sandfleet
