#include "guest/file_metadata.hpp"

#include <sys/xattr.h>

#include <algorithm>
#include <vector>

#include "os/error.hpp"

namespace sandfleet {
namespace {

// The names of the file's extended attributes that are metadata.
std::vector<std::string> metadata_attributes(const std::string& path) {
  std::string all(std::max<ssize_t>(0, ::listxattr(path.c_str(), nullptr, 0)), '\0');
  if (!all.empty()) all.resize(std::max<ssize_t>(0, ::listxattr(path.c_str(), all.data(), all.size())));
  std::vector<std::string> names;
  for (std::size_t at = 0; at < all.size(); at = all.find('\0', at) + 1) {
    if (std::string_view(all).substr(at).starts_with(kMetadataPrefix)) names.emplace_back(&all[at]);
  }
  return names;
}

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace

FileMetadata metadata_of(const std::string& path) {
  FileMetadata metadata;
  std::size_t bytes = 0;
  for (const std::string& name : metadata_attributes(path)) {
    std::string value(kMostMetadataBytes, '\0');
    const ssize_t size = ::getxattr(path.c_str(), name.c_str(), value.data(), value.size());
    if (size < 0 || bytes + name.size() + size > kMostMetadataBytes) continue;
    bytes += name.size() + size;
    const std::string_view text(value.data(), size);
    if (is_printable(name) && is_printable(text)) metadata.emplace(name.substr(kMetadataPrefix.size()), text);
  }
  return metadata;
}

void replace_metadata(const std::string& path, const FileMetadata& metadata) {
  for (const std::string& name : metadata_attributes(path)) checked(::removexattr(path.c_str(), name.c_str()), path);
  for (const auto& [key, value] : metadata) {
    const std::string name = std::string(kMetadataPrefix) + key;
    checked(::setxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0), path);
  }
}

}  // namespace sandfleet
