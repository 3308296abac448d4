#pragma once

#include "backends/cloud/rest_provider.hpp"

namespace sandfleet {

// Carries a guest's channel by running its mailbox's commands. `first_message` is what opening the mailbox printed.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, Instance instance,
                                                                         Folders folders, std::string first_message,
                                                                         const Template& spec, std::stop_token stop);

}  // namespace sandfleet
