#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>

namespace sandfleet {

// Removes unused images, keeping the most recently built ones whose own layers together take at most
// `unused_bytes`. Also removes the layers that no image has, and what killed builds have left.
//
// An image is in use if it is open, if a draft has made it, or if `named_images` gives its id. That is a function
// because it must be asked after the drafts have been read: a build writes its template before it ends its draft.
void collect_images(const std::filesystem::path& store, std::int64_t unused_bytes,
                    const std::function<std::set<std::string>()>& named_images);

}  // namespace sandfleet
