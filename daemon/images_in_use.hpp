#pragma once

#include <set>
#include <string>

#include "daemon/data_folder.hpp"

namespace sandfleet {

// The ids of the images that a template names, or on which a sandbox or a snapshot rests. It reads the config and the
// data folder, so it also knows of a template that has been built and not yet loaded.
[[nodiscard]] std::set<std::string> images_in_use(const std::string& config_file, const DataFolder& data);

}  // namespace sandfleet
