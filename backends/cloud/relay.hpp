#pragma once

#include "backends/cloud/rest_provider.hpp"

namespace sandfleet {

// What the daemon knows of a sandbox's mailbox once it has been opened.
struct OpenedMailbox {
  Folders folders;
  std::string key;
  std::string first_message;  // As the command printed it.
};

// Carries a guest's channel by running its mailbox's commands.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, Instance instance,
                                                                         OpenedMailbox mailbox, const Template& spec,
                                                                         std::stop_token stop);

}  // namespace sandfleet
