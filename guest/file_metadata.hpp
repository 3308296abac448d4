#pragma once

#include "core/files.hpp"

namespace sandfleet {

// Leaves out what a program has set that no client could: an entry that is not printable ASCII, or is past the limit.
[[nodiscard]] FileMetadata metadata_of(const std::string& path);

// Throws std::system_error.
void replace_metadata(const std::string& path, const FileMetadata& metadata);

}  // namespace sandfleet
