// The daemon's end of a cloud sandbox's mailbox, which guest/mailbox.hpp describes.
#pragma once

#include "backends/cloud/rest_provider.hpp"

namespace sandfleet {

// What the daemon knows of a sandbox's mailbox once it has been opened.
struct OpenedMailbox {
  Folders folders;
  std::string key;
  std::string first_message;  // Still encrypted and in base64, as `guest open` printed it.
};

// Returns a sandbox whose channel is relayed through the mailbox, one command at the provider for each message.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, Instance instance,
                                                                         OpenedMailbox mailbox, const Template& spec,
                                                                         std::stop_token stop);

}  // namespace sandfleet
