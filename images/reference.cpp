#include "images/reference.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace sandfleet {
namespace {

constexpr std::string_view kRegistryTransport = "docker://";

// By Docker's rule, a name's first part is a registry only if it could not be a user of Docker Hub.
std::string registry_of(const std::string& name) {
  const std::size_t slash = name.find('/');
  std::string first = name.substr(0, slash);
  if (slash != std::string::npos && (first == "localhost" || first.find_first_of(".:") != std::string::npos))
    return first;
  return "docker.io";
}

// Docker ignores the tag of NAME:TAG@DIGEST, and skopeo refuses such a name.
std::string without_needless_tag(std::string name) {
  const std::size_t digest = name.find('@');
  if (digest == std::string::npos) return name;
  const std::size_t tag = name.find_last_of(":/", digest);
  if (tag != std::string::npos && name[tag] == ':') name.erase(tag, digest - tag);
  return name;
}

}  // namespace

ImageReference parse_registry_reference(const std::string& name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@";
  if (name.empty() || name.find_first_not_of(kAllowed) != std::string::npos || name.find(":/") != std::string::npos ||
      name.starts_with('/') || name.starts_with('.')) {
    throw std::runtime_error('"' + name + "\" is not the name of an image in a registry");
  }
  return {name, std::string(kRegistryTransport) + without_needless_tag(name), registry_of(name)};
}

ImageReference parse_reference(const std::string& text) {
  constexpr auto kLocalTransports =
      std::to_array<std::string_view>({"dir:", "docker-archive:", "docker-daemon:", "oci:", "oci-archive:"});
  if (std::ranges::any_of(kLocalTransports, [&](std::string_view each) { return text.starts_with(each); }))
    return {text, text, ""};
  if (text.starts_with('/') || text.starts_with('.') || text.ends_with(".tar") || text.ends_with(".tar.gz")) {
    throw std::runtime_error(text + " looks like a path: put docker-archive:, oci-archive: or oci: in front of it");
  }
  return parse_registry_reference(text.starts_with(kRegistryTransport) ? text.substr(kRegistryTransport.size()) : text);
}

bool is_on_loopback(std::string_view registry) {
  const std::string host(registry.substr(0, registry.find(':')));
  in_addr address{};
  return host == "localhost" ||
         (::inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

}  // namespace sandfleet
