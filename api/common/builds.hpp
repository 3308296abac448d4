// What the native routes and E2B's share about tenants' templates. All of these throw Refused.
#pragma once

#include "api/common/call.hpp"
#include "services/builds/build.hpp"
#include "services/sandboxes/snapshot.hpp"

namespace sandfleet {

// Takes the request's body as an archive of those builds.
[[nodiscard]] Task<> receive_archive(Call& call, std::vector<std::shared_ptr<TemplateBuild>> builds, std::string name);

// The tenant's own template or snapshot that `name` stands for. Null if there is none, or if the operator has a
// template of that name.
[[nodiscard]] std::shared_ptr<const Snapshot> look_up_own(const Call& call, const std::string& name);

// The build of the tenant's own template that NAME, NAME:TAG or NAME:BUILD stands for.
[[nodiscard]] std::shared_ptr<const Snapshot> find_own_template(const Call& call, const std::string& name);

}  // namespace sandfleet
