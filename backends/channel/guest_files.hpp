#pragma once

#include "backends/channel/channel.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// Implements Files over a guest's channel. Uploads are refused while `*is_disk_full` is true.
[[nodiscard]] std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel,
                                                      std::shared_ptr<const bool> is_disk_full);

}  // namespace sandfleet
