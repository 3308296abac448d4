#include "backends/cloud/providers.hpp"

#include <stdexcept>

namespace sandfleet {

std::unique_ptr<Provider> make_provider(const Executor& executor, Clock& clock, ProviderSettings settings) {
  if (settings.name == "e2b") return make_e2b(executor, clock, std::move(settings));
  if (settings.name == "daytona") return make_daytona(executor, clock, std::move(settings));
  throw std::logic_error("there is no client for the provider " + settings.name);
}

}  // namespace sandfleet
