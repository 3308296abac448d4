// The command line and the confinement of a base, which decide what files a local sandbox sees.
#pragma once

#include <optional>
#include <string>

#include "core/template.hpp"
#include "worker/bases/base_identity.hpp"
#include "worker/bases/launch.hpp"

namespace sandfleet {

// Returns why the template's command cannot run in a sandbox on this host, or nothing if it can.
[[nodiscard]] std::optional<std::string> find_missing_program(const Template& spec);

// Adds the command for a template's base to `launch`, which must already hold descriptors 0 to 3.
void add_base_command(LaunchSpec& launch, const Template& spec, const BaseIdentity& identity, IdmappedMounts& mounts);

}  // namespace sandfleet
