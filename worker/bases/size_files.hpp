// Programs size their heaps and thread pools by what /proc and /sys say of the machine. These files make that the
// sandbox's memory and CPUs. guest/spawn_sandbox.cpp mounts some of them over /proc's, and the cgroups beside them.
#pragma once

#include "core/template.hpp"
#include "guest/spawn_protocol.hpp"
#include "worker/bases/own_files.hpp"

namespace sandfleet {

// Whether the template's sandboxes mount their cgroups. That would slow the sandboxes that are quickest to make, so
// those have their limits as plain files.
[[nodiscard]] bool mounts_cgroups(const Template& spec);

// A JVM heeds only mounted cgroups, and otherwise needs a variable.
[[nodiscard]] Environment size_variables(const Template& spec);

void add_size_files(OwnFiles& own, const Template& spec);

// The cgroup v1 hierarchies that a sandbox mounts. On v2 there are none.
[[nodiscard]] const SpawnRequest::Hierarchies& cgroup_hierarchies();

}  // namespace sandfleet
