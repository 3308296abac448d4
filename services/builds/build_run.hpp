#pragma once

#include "images/settings.hpp"
#include "services/builds/build.hpp"
#include "services/sandboxes/snapshot.hpp"

namespace sandfleet {

// The idempotency key of each long-lived sandbox of a build begins so. No client can send such a key.
inline constexpr std::string_view kBuildKeyPrefix = "\nbuild ";

// What a build's plan starts from.
struct BuildBase {
  Template home;                             // The config's template, which gives the limits, network and mounts.
  std::shared_ptr<const Snapshot> snapshot;  // Set if the base is one of the tenant's own templates or snapshots.
};

// Throws Refused if there is no such base, or the tenant may not use it.
[[nodiscard]] BuildBase find_base(const BuildSurroundings& with, const BuildPlan& plan, const std::string& tenant);

// Does the work of a build that has its plan and archives, and stores the template. Throws the cause of a failure.
//
// From an image, the steps become a Dockerfile, which is built as for `sandfleet template build`, in a sandbox that is
// leased like a run's. A template may have no image, so from a template the steps run in a sandbox of it. Either way, a
// sandbox of the result then runs the start command, and its snapshot is the template.
[[nodiscard]] Task<> run_build(BuildSurroundings with, TemplateBuild& build, ImageSettings settings);

}  // namespace sandfleet
