#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "images/build_sandbox.hpp"
#include "images/dockerfile.hpp"
#include "images/job.hpp"
#include "images/reference.hpp"

namespace sandfleet {

// The folder in the sandbox that COPY reads.
inline constexpr const char* kContextInSandbox = "/var/lib/containers/build/context";

struct Recipe {
  std::string dockerfile;                       // Its text, which is not trusted.
  std::filesystem::path context;                // Copied to kContextInSandbox. Empty if the caller has filled that.
  std::vector<std::filesystem::path> left_out;  // Folders that the sandbox must not get, even if the context has them.
  BuildArguments arguments;
  std::string target;  // The stage to build. If empty, the last.
};

// An image that the Dockerfile names, fetched whole.
struct BaseImage {
  NamedImage named;
  FetchedImage fetched;
};

// Fetches the images that the Dockerfile names, so that the sandbox needs neither a registry nor its credentials.
[[nodiscard]] std::vector<BaseImage> fetch_bases(const ImageJob& job, const Recipe& recipe);

// Builds the Dockerfile with buildah inside `sandbox`, and brings out the layers that the store lacks. The result is
// as untrusted as any fetched image.
[[nodiscard]] FetchedImage build_image(const ImageJob& job, const Recipe& recipe, const std::vector<BaseImage>& bases,
                                       BuildSandbox& sandbox);

// The name by which a Dockerfile starts from the image that `pull_in_sandbox` has fetched.
inline constexpr const char* kPulledImage = "localhost/pulled";

// Has the sandbox fetch an image itself, for a tenant. On the host, an image could lead the fetch to any address, and
// the host's logins would be used. In the sandbox only its network rules and the job's credentials count.
void pull_in_sandbox(const ImageJob& job, const ImageReference& reference, BuildSandbox& sandbox);

}  // namespace sandfleet
