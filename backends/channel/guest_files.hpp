#pragma once

#include "backends/channel/channel.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// Implements Files over a guest's channel.
[[nodiscard]] std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel, FileUser user);

}  // namespace sandfleet
