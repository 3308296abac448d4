// Fills a built template's folder. Installers run the packages' own code, so they run in bubblewrap, where they can
// write only to that folder. pip and npm get the host's network and its settings for them. Failures throw.
#pragma once

#include <filesystem>

namespace sandfleet {

void install_python_packages(const std::filesystem::path& requirements, const std::filesystem::path& folder);
void install_node_packages(const std::filesystem::path& package_json, const std::filesystem::path& folder);
void unpack_root(const std::filesystem::path& archive, const std::filesystem::path& folder);

}  // namespace sandfleet
