#pragma once

#include <optional>
#include <string>

#include "backends/cloud/settings.hpp"
#include "backends/provider.hpp"

namespace sandfleet {

// What a daemon needs to reach the mailbox of one cloud sandbox. A kept sandbox's handle is this, as text.
struct MailboxAddress {
  Instance instance;  // Only its id, URL and headers count.
  Folders folders;
  std::string key;     // As in MailboxSetup.
  std::string secret;  // For the supervisor's ChannelSource. Empty until the sandbox is kept.

  [[nodiscard]] std::string to_handle(const ProviderSettings& settings) const;

  // Returns nothing if the handle is damaged, or was made for another installation or another server. The sandbox is
  // then not this daemon's, and its server must not be sent this account's key.
  [[nodiscard]] static std::optional<MailboxAddress> from_handle(const std::string& handle,
                                                                 const ProviderSettings& settings);
};

}  // namespace sandfleet
