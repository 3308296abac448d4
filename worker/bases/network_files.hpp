#pragma once

#include <map>
#include <string>

#include "core/template.hpp"

namespace sandfleet {

// The files in /etc by which a template's sandboxes resolve names, with their texts. They replace those of an image.
[[nodiscard]] std::map<std::string, std::string> network_files(const Template& spec);

}  // namespace sandfleet
