#pragma once

#include <string>

#include "daemon/data_folder.hpp"

namespace sandfleet {

// Makes `destination` a new data folder with the source's ledger, admin key, built templates, snapshots and paused
// sandboxes. A daemon and a worker may be using the source. The folder appears only once it is complete. The process
// must have no other thread yet. Returns what was copied, as a sentence.
[[nodiscard]] std::string back_up_everything(const DataFolder& source, const std::string& destination);

}  // namespace sandfleet
