// Programs size their heaps and thread pools by what /proc and /sys say of the machine. These files make that the
// sandbox's memory and CPUs. guest/spawn_sandbox.cpp mounts some of them over /proc's, and the cgroups beside them.
#pragma once

#include "core/template.hpp"
#include "guest/spawn_protocol.hpp"
#include "worker/bases/own_files.hpp"

namespace sandfleet {

// What the template's sandboxes mount, in order. Mounting would slow the sandboxes that are quickest to make, so those
// have their limits as plain files instead.
[[nodiscard]] CgroupMounts cgroup_mounts_of(const Template& spec);

// A JVM heeds only mounted cgroups, and otherwise needs a variable.
[[nodiscard]] Environment size_variables(const Template& spec);

void add_size_files(OwnFiles& own, const Template& spec);

}  // namespace sandfleet
