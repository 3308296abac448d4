#pragma once

#include <string>

#include "images/job.hpp"

namespace sandfleet {

// Adds a fetched image to the store, and returns its id there. The image is not trusted: if it is broken or passes a
// limit, this throws and the store gains nothing.
//
// skopeo unpacks the layers that the store lacks into a container storage inside the draft, which is thrown away once
// their folders have been checked and moved out. A lasting container storage would be simpler, but it keeps the layers
// of a failed copy for good, and rewrites its list of all layers for each one that it adds.
[[nodiscard]] std::string unpack_image(const ImageJob& job, const FetchedImage& fetched);

}  // namespace sandfleet
