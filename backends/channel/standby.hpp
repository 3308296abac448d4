// The environment and the command line of a template's standby: the interpreter that is started before its run arrives
// (see guest/child.hpp). Every backend uses these.
#pragma once

#include "core/template.hpp"
#include "guest/layout.hpp"

namespace sandfleet {

[[nodiscard]] std::string home_of(const Template& spec);

// The sandbox's environment variables, except PATH, which depends on the root file system.
[[nodiscard]] Environment guest_environment(const Template& spec);

// The guest's arguments after its mode: NAME=value entries, then the standby's command. Empty if the template has no
// interpreter to start.
[[nodiscard]] std::vector<std::string> standby_arguments(const Template& spec,
                                                         std::string_view payload_folder = layout::kPayload);

}  // namespace sandfleet
