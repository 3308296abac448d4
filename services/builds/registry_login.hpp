#pragma once

#include "backends/backend.hpp"
#include "services/builds/build_plan.hpp"

namespace sandfleet {

// The plan's login for its image's registry, in the format of Docker's config.json. AWS keys are exchanged for one by
// curl in `builder`, so that the request comes from where the image's fetch does. `env` is that of the operator's
// template, which may name another endpoint, as for AWS's own tools. Throws the cause of a failure.
[[nodiscard]] Task<std::string> registry_login(const BuildPlan& plan, Environment env, Sandbox& builder,
                                               std::stop_token stop);

}  // namespace sandfleet
