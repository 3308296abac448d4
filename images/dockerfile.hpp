#pragma once

#include <map>
#include <string>
#include <vector>

namespace sandfleet {

using BuildArguments = std::map<std::string, std::string>;

// An image that a Dockerfile takes from outside, in FROM, COPY --from or RUN --mount=from.
struct NamedImage {
  std::string written;  // As the Dockerfile has it, such as `python:${VERSION}`.
  std::string name;     // With its variables replaced.

  bool operator==(const NamedImage&) const = default;
};

// The images to fetch before a Dockerfile can be built without a registry. This reads only as much as that takes, and
// leaves all other faults to the builder. Throws if the text is not UTF-8 or has no FROM.
[[nodiscard]] std::vector<NamedImage> find_named_images(const std::string& dockerfile, const BuildArguments& arguments);

}  // namespace sandfleet
