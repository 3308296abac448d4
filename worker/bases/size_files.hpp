// Programs size their heaps and thread pools by what /proc and /sys say of the machine. These files make that the
// sandbox's memory and CPUs. guest/spawn_sandbox.cpp mounts some of them over /proc's, and the cgroups beside them.
#pragma once

#include "core/template.hpp"
#include "guest/spawn_protocol.hpp"
#include "worker/bases/own_files.hpp"

namespace sandfleet {

// Whether the template's sandboxes mount their cgroups and all those files. That takes 7% of the CPU of a short run in
// Python, so the sandboxes that are quickest to make mount only /proc/meminfo, and have their limits as plain files.
[[nodiscard]] bool shows_whole_size(const Template& spec);

void add_size_files(OwnFiles& own, const Template& spec);

// The cgroup v1 hierarchies that a sandbox mounts. On v2 there are none.
[[nodiscard]] const SpawnRequest::Hierarchies& cgroup_hierarchies();

}  // namespace sandfleet
