#pragma once

#include "backends/channel/channel.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// Implements Files over a guest's channel.
[[nodiscard]] std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel, FileUser user);

// The same for the guest that serves a volume's files.
[[nodiscard]] std::shared_ptr<Files> make_volume_files(std::shared_ptr<Channel> channel);

}  // namespace sandfleet
