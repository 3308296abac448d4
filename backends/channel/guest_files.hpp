#pragma once

#include "backends/channel/channel.hpp"
#include "backends/files.hpp"

namespace sandfleet {

// While `is_disk_full` holds, nothing more is uploaded.
[[nodiscard]] std::shared_ptr<Files> make_guest_files(std::shared_ptr<Channel> channel,
                                                      std::shared_ptr<const bool> is_disk_full);

}  // namespace sandfleet
