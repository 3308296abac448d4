// The daemon's end of a cloud sandbox's mailbox, which guest/mailbox.hpp describes.
#pragma once

#include "backends/cloud/mailbox_address.hpp"
#include "backends/cloud/rest_provider.hpp"

namespace sandfleet {

// Returns a sandbox whose channel is relayed through the mailbox, one command at the provider for each message.
// `first_message` is what `guest open` printed: still encrypted, and in base64.
[[nodiscard]] Task<OrStartFailure<std::unique_ptr<Sandbox>>> relay_guest(RestProvider& provider, MailboxAddress address,
                                                                         std::string first_message,
                                                                         const Template& spec, std::stop_token stop);

// The same for a sandbox that an earlier daemon kept, whose mailbox is reopened in the background.
[[nodiscard]] std::unique_ptr<Sandbox> relay_adopted_guest(RestProvider& provider, MailboxAddress address,
                                                           const Template& spec);

}  // namespace sandfleet
