#pragma once

#include <string>
#include <string_view>

namespace sandfleet {

// Where an image comes from.
struct ImageReference {
  std::string given;       // As the user wrote it, for messages.
  std::string for_skopeo;  // With its transport in front.
  std::string registry;    // HOST or HOST:PORT. Empty for an image in the host's files.
};

// Reads the name of a registry's image, such as `python:3.12-slim`. Whatever the name is, the result never leads to the
// host's files, so this is the one to use for a Dockerfile's names. Throws if `name` is not an image's name.
[[nodiscard]] ImageReference parse_registry_reference(const std::string& name);

// Also takes skopeo's other transports, as in `oci:DIR:TAG` and `docker-archive:FILE`.
[[nodiscard]] ImageReference parse_reference(const std::string& text);

[[nodiscard]] bool is_on_loopback(std::string_view registry);

}  // namespace sandfleet
