#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "images/draft.hpp"
#include "images/observer.hpp"
#include "images/oci_layout.hpp"
#include "images/settings.hpp"

namespace sandfleet {

struct RegistryAccess {
  // Credentials, in the format of Docker's config.json. If empty, skopeo looks for those of `docker login`.
  std::string credentials;
  // The registries that may use plain HTTP or any certificate, besides those on loopback. Each is HOST or HOST:PORT.
  std::vector<std::string> insecure;
};

// What every step of making one image needs. The caller owns the parts, and keeps them until the last step returns.
struct ImageJob {
  Draft& draft;
  const ImageSettings& settings;
  const RegistryAccess& registries;
  BuildObserver& observer;
};

// An image on its way into the store: an OCI layout in a draft. A layer that the store has may lack its blob there.
struct FetchedImage {
  std::filesystem::path layout;
  OciImage image;
};

}  // namespace sandfleet
