#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "backends/backend.hpp"
#include "images/image_facts.hpp"
#include "images/settings.hpp"

namespace sandfleet {

struct ImageOrder {
  std::string base;         // The image that the builder fetches first. The Dockerfile knows it as kPulledImage.
  std::string credentials;  // For its registry, in the format of Docker's config.json.
  std::string dockerfile;
  NetworkFilter network_of_steps;  // Narrows the builder's network once it has the base.
  ImageSettings settings;
};

struct MadeImage {
  ImageFacts facts;
  std::map<std::string, std::int64_t> layer_bytes;  // As in Template.
  std::shared_ptr<void> claim;                      // The image is not collected while this is kept.
};

// Makes images for tenants, and clears them away, in the store of a worker with root. The daemon owns it for its whole
// life. Its calls throw Refused, promptly after a request on `stop`.
class ImageMaker {
 public:
  using Sink = std::function<void(std::string_view)>;

  virtual ~ImageMaker() = default;

  // Builds the Dockerfile in `builder`, a sandbox of `builder_template` that has the context already. `sink` gets what
  // the steps print.
  [[nodiscard]] virtual Task<MadeImage> make(ImageOrder order, Sandbox& builder, Sink sink, std::stop_token stop) = 0;

  // As `collect_images`.
  [[nodiscard]] virtual Task<> collect(std::int64_t unused_bytes, std::stop_token stop) = 0;
};

}  // namespace sandfleet
