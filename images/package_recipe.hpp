#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "images/build.hpp"

namespace sandfleet {

// What the recipe's FROM calls the image to which it adds.
inline constexpr const char* kPackagesBase = "base";

// A recipe that adds one layer, in which the image's own pip and npm have installed the files' packages as root. Either
// path may be empty. Both files must be in one folder, which becomes the context.
[[nodiscard]] Recipe package_recipe(const std::filesystem::path& requirements,
                                    const std::filesystem::path& package_json);

// The hosts of the public indexes, as entries of a template's `network`.
[[nodiscard]] std::vector<std::string> package_index_hosts();

}  // namespace sandfleet
