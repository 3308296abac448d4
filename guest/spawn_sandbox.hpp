#pragma once

#include <linux/filter.h>

#include <cstdint>

#include "guest/spawn_protocol.hpp"
#include "os/descriptor_passing.hpp"

namespace sandfleet {

// The settings that all of a base's sandboxes share.
struct SandboxRecipe {
  char* const* supervisor_argv = nullptr;
  bool fork_caller = false;  // Whether each sandbox gets a copy of the calling process, as its standby.
  sock_fprog filter{};
  int oom_score_adj = 0;  // For each sandbox's PID 1.
};

enum class Side : std::uint8_t { base, sandbox };

// Builds one sandbox and starts its supervisor. With `fork_caller` it returns twice, like fork. Failures are reported
// on the sandbox's channel.
Side spawn_sandbox(const SandboxRecipe& recipe, const SpawnRequest& request, const PassedDescriptors& descriptors);

}  // namespace sandfleet
