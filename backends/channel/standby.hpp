// How a template's runtime is started ahead of its run, wherever the guest is.
#pragma once

#include "core/template.hpp"
#include "guest/layout.hpp"

namespace sandfleet {

[[nodiscard]] std::string home_of(const Template& spec);

// All but PATH, which goes with the root file system.
[[nodiscard]] Environment guest_environment(const Template& spec);

// What follows the supervisor's mode: variables, then the command. Empty if the template has no runtime.
[[nodiscard]] std::vector<std::string> standby_arguments(const Template& spec,
                                                         std::string_view payload_folder = layout::kPayload);

}  // namespace sandfleet
