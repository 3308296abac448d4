// Gets an image's blobs into a draft, with skopeo. Failures throw.
#pragma once

#include "images/job.hpp"
#include "images/reference.hpp"

namespace sandfleet {

// Fetches an image in order to unpack it, so without the layers that the store has.
[[nodiscard]] FetchedImage fetch_new_layers(const ImageJob& job, const ImageReference& reference);

// Fetches an image for a Dockerfile to start from, so with every blob. Those that `keep_blobs` has kept are reused.
[[nodiscard]] FetchedImage fetch_whole_image(const ImageJob& job, const ImageReference& reference);

// Keeps the blobs of a whole image beside those of its layers that the store has, for as long as the layers stay.
void keep_blobs(const ImageJob& job, const FetchedImage& whole);

}  // namespace sandfleet
