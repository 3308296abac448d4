#pragma once

#include "daemon/config/config.hpp"
#include "daemon/data_folder.hpp"

namespace sandfleet {

// Gives the templates that have credentials their secrets, from the daemon's environment, and the data folder's
// authority, which it makes on first use. A template that lacks a secret gets a `fault`. Other commands read the config
// without this step.
[[nodiscard]] std::vector<Template> templates_with_secrets(const Config& config, const DataFolder& folder);

}  // namespace sandfleet
